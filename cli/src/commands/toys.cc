#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/toys.h>

#include <algorithm>
#include <filesystem>

#include "cli/src/commands.h"
#include "cli/src/interrupts.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

constexpr std::uint64_t kDefaultToys = 1000;

// Only the number of these events matters, so those that fall in the fit range are repeated.
fit::Dataset sample_in_range(const fit::ModelChannel& channel, std::size_t count,
                             std::uint64_t seed) {
  constexpr std::size_t kTrials = 100'000;
  const fit::ShowBlinded true_values;
  if (channel.range.is_everything()) return channel.density.sample(count, seed);
  const fit::Dataset inside = channel.range.select(channel.density.sample(kTrials, seed));
  if (inside.size() == 0) throw Error("--events: the model has next to no events in the --range");
  std::vector<fit::Dataset::Column> columns;
  for (const std::string& name : inside.names()) {
    const std::span<const double> drawn = inside.column(name);
    std::vector<double> values(count);
    for (std::size_t row = 0; row < count; ++row) values[row] = drawn[row % drawn.size()];
    columns.emplace_back(name, std::move(values));
  }
  return fit::Dataset(std::move(columns));
}

// Toys of a model without a yield have as many events as its data.
void set_toy_size(const Arguments& arguments, const fit::Model& model) {
  const auto has_yield = [](const fit::ModelChannel& channel) {
    return channel.density.is_extended();
  };
  const bool predicts_size = std::ranges::all_of(model.channels, has_yield);
  if (arguments.events == 0) {
    if (model.has_data || predicts_size) return;
    throw Error("the model has neither a yield nor data to size the toys; give --events N");
  }
  if (predicts_size) throw Error("--events does not apply, as the model's yields size the toys");
  if (model.channels.size() != 1 || model.channels[0].histogram) {
    throw Error("--events applies only to a model with one unbinned channel");
  }
  model.loss.set_data(sample_in_range(model.channels[0], arguments.events, arguments.seed));
}

bool is_weighted(const fit::ModelChannel& channel) {
  return (channel.events && channel.events->is_weighted()) ||
         (channel.histogram && !channel.histogram->variances().empty());
}

void note_missing_pulls(const fit::ToyStudy& study) {
  constexpr std::size_t kMostShown = 10;
  const std::size_t converged = study.converged_count();
  if (converged < study.toys.size()) {
    tell("note", fmt::format("all pulls leave out the {} of {} toys whose fit has failed",
                             study.toys.size() - converged, study.toys.size()));
  }
  std::string list;
  std::size_t affected = 0;
  for (const std::string& name : study.names) {
    const std::size_t missing = converged - study.pulls(name).values.size();
    if (missing == 0 || ++affected > kMostShown) continue;
    list += fmt::format("{}{} for {}", list.empty() ? "" : ", ", missing, name);
  }
  if (affected == 0) return;
  if (affected > kMostShown) list += fmt::format(", and some for {} more", affected - kMostShown);
  tell("note", fmt::format("pulls leave out toys in which the parameter has no error, as it ends "
                           "at a limit or on a flat direction, and this can bias them: of {} "
                           "converged toys, {}",
                           converged, list));
}

// The pulls, without the single fits.
std::string study_json(const fit::ToyStudy& study, bool was_interrupted) {
  Json json = {{"toys", study.toys.size()},
               {"converged", study.converged_count()},
               {"seed", study.seed},
               {"interrupted", was_interrupted},
               {"pulls", Json::object()}};
  for (std::size_t i = 0; i < study.names.size(); ++i) {
    const fit::Pulls pulls = study.pulls(study.names[i]);
    append_member(json["pulls"], study.names[i],
                  {{"mean", pulls.mean},
                   {"width", pulls.width},
                   {"mean_error", pulls.mean_error},
                   {"width_error", pulls.width_error},
                   {"count", pulls.values.size()},
                   {"truth", study.truth[i]}});
  }
  return text_of(json);
}

void print_study(const Arguments& arguments, const fit::ToyStudy& study, bool was_interrupted) {
  note_missing_pulls(study);
  print(arguments.json ? study_json(study, was_interrupted) : study.table());
}

ExitStatus plot_and_finish(const Arguments& arguments, const fit::ToyStudy& study,
                           bool was_interrupted) {
  if (!arguments.plot_file.empty()) save(plot_pulls(study), arguments.plot_file);
  return was_interrupted ? ExitStatus::kInterrupted : status_of(study.converged_count() > 0);
}

fit::ToyStudy simulate(const Arguments& arguments, const fit::Loss& loss, std::uint64_t count) {
  fit::ToyStudy salvaged;
  try {
    support::ProgressBar bar("toys");
    catch_interrupts();
    return run_toys(loss, {.count = count,
                           .seed = arguments.seed,
                           .first = arguments.first_toy,
                           .fit = arguments.fit,
                           .progress = reporting_to(bar),
                           .communicator = arguments.model.communicator,
                           .save = arguments.save_file,
                           .salvage = [&](fit::ToyStudy done) { salvaged = std::move(done); }});
  } catch (const FileError&) {
    // Toys that cannot be saved are still reported.
    if (!salvaged.toys.empty()) print_study(arguments, salvaged, salvaged.toys.size() < count);
    throw;
  }
}

// Merging again may replace the file of an earlier merge, but no toy may be lost by it.
void refuse_to_lose_toys(const std::string& file, const fit::ToyStudy& merged) {
  std::error_code error;
  const bool has_content = std::filesystem::file_size(file, error) > 0 && !error;
  if (!has_content) return;
  try {
    fit::ToyStudy old = fit::ToyStudy::load(file);
    const auto number = &fit::ToyFit::number;
    if (std::ranges::includes(merged.toys, old.toys, {}, number, number)) {
      old.toys.clear();
      old.merge(merged);
      return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused below.
  }
  throw FileError(file +
                  ": it is not a part of the merged study; remove it, or choose another name");
}

}  // namespace

ExitStatus toys_command(const Arguments& arguments) {
  const fit::Model model =
      arguments.toys_from_fit ? load_model_with_data(arguments) : load_model(arguments);
  if (arguments.toys_from_fit &&
      !first_fit(arguments, model.loss, "there are no values to simulate at")) {
    return ExitStatus::kFailed;
  }
  set_toy_size(arguments, model);
  if (std::ranges::any_of(model.channels, is_weighted)) {
    tell("note",
         "the data have event weights, but toys are drawn without, so their spread and pulls are "
         "not those of the weighted fit");
  }

  const std::uint64_t count = arguments.toys > 0 ? arguments.toys : kDefaultToys;
  const fit::ToyStudy study = simulate(arguments, model.loss, count);
  const bool is_short = study.toys.size() < count;
  if (is_short) {
    tell("note", fmt::format("interrupted after {} of {} toys{}", study.toys.size(), count,
                             arguments.save_file.empty() ? "" : "; the same command resumes"));
  }
  print_study(arguments, study, is_short);
  return plot_and_finish(arguments, study, is_short);
}

ExitStatus merge_command(const Arguments& arguments) {
  const auto load = [&](const std::string& file) {
    fit::ToyStudy part = fit::ToyStudy::load(file);
    if (part.fingerprint.empty() && arguments.files.size() > 1) {
      tell("note", file + " does not record its model and settings, so they are not compared");
    }
    return part;
  };
  fit::ToyStudy study = load(arguments.files[0]);
  for (const std::string& file : std::span(arguments.files).subspan(1)) {
    try {
      study.merge(load(file));
    } catch (const fit::ModelError& error) {
      throw FileError(file + ": " + error.what());
    }
  }
  refuse_to_lose_toys(arguments.save_file, study);
  save_and_print(study, arguments.save_file, [&] { print_study(arguments, study, false); });
  return plot_and_finish(arguments, study, false);
}

}  // namespace stitch::cli
