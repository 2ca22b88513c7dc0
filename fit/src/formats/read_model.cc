#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/formats/readers.h"
#include "fit/src/likelihood/blinded.h"
#include "fit/src/likelihood/reducer.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/term.h"
#include "support/files/file_bytes.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

void files::check_bin_name(std::string_view name, const Json& place) {
  constexpr std::size_t kMaxBytes = 500;
  if (name.size() <= kMaxBytes) return;
  place.fail("the name {} is longer than {} bytes; shorten it", in_quotes(name), kMaxBytes);
}

Dataset files::read_replacement(const std::vector<Observable>& observables,
                                const ModelOptions& options, RowCounts& rows) {
  DataOptions data = options.data_options;
  data.table.communicator = options.communicator;
  try {
    return read_dataset(options.data, observables, data, &rows);
  } catch (const Error& error) {
    // Any other kind of error would be blamed on the model's file.
    throw FileError(error.what());
  }
}

RowCounts files::replace_counts(hist::Spec& spec, const ModelOptions& options) {
  const DataOptions& data = options.data_options;
  const auto fail = [&](std::string_view problem) {
    throw FileError(fmt::format("{}: {}", options.data.string(), problem));
  };
  if (!data.weight.empty()) fail("the counts of a HistFactory model cannot be weighted");
  const std::vector<std::string> names = read_column_names(options.data, data.table);
  const Observable column(names.size() == 1 && !names[0].empty() && data.columns.empty() ? names[0]
                                                                                         : "count");
  RowCounts rows;
  const Dataset table = read_replacement({column}, options, rows).gathered();
  std::span<const double> counts = table.column(column.name());

  std::size_t bins = 0;
  for (const hist::Channel& channel : spec.channels) bins += channel.observed.counts().size();
  if (counts.size() != bins) {
    fail(fmt::format("has {} counts, but needs one for each of the model's {} bins", counts.size(),
                     bins));
  }
  for (hist::Channel& channel : spec.channels) {
    std::vector<double> own(counts.begin(), counts.begin() + std::ssize(channel.observed.counts()));
    counts = counts.subspan(own.size());
    try {
      hist::check_counts(own);
    } catch (const ModelError& error) {
      fail(fmt::format("in the channel {}, {}", in_quotes(channel.name), error.what()));
    }
    channel.observed = Histogram(channel.observed.axes(), std::move(own));
  }
  return rows;
}

namespace {

Model read_either_format(const std::filesystem::path& path, const ModelOptions& options) {
  const support::Json root = files::apply_patches(support::Json::read(path), options);
  if (root.is_array() || (root.is_object() && root.has("patches"))) {
    root.fail("this looks like a patch, not a model; give the workspace that it applies to");
  }
  const bool is_pyhf = root.has("channels");
  if (!is_pyhf && !root.has("distributions")) {
    if (root.has("parameter_points")) {
      root.fail(
          "there are no 'distributions'; RooFit's export leaves out some, such as an extended "
          "RooRealSumPdf that is not HistFactory's");
    }
    root.fail(
        "neither an HS3 file, which has 'distributions', nor a pyhf workspace, which has "
        "'channels'");
  }
  return root.blame(
      [&] { return is_pyhf ? files::read_pyhf(root, options) : files::read_hs3(root, options); });
}

// A table is read twice, for its names and for its rows, but a pipe can be read only once.
Model read_with_any_data(const std::filesystem::path& path, const ModelOptions& options) {
  std::error_code ignored;
  if (!std::filesystem::is_fifo(options.data, ignored)) return read_either_format(path, options);
  const support::FileBytes pipe(options.data);
  ModelOptions with_copy = options;
  with_copy.data = pipe.second_path();
  try {
    return read_either_format(path, with_copy);
  } catch (const FileError& error) {
    std::string message = error.what();
    const std::string stand_in = with_copy.data.string();
    if (message.starts_with(stand_in + ":")) message.replace(0, stand_in.size(), pipe.name());
    throw FileError(message);
  }
}

void check_fit_range(const Model& model, const FitRange& range) {
  require(hist::specs_of(model.loss).empty(),
          "a HistFactory model takes no fit range; remove its bins or channels with a patch");
  for (const auto& entry : range.intervals()) {
    const auto is_cut = [&](const ModelChannel& channel) {
      return channel.range.intervals().contains(entry.first);
    };
    require(std::ranges::any_of(model.channels, is_cut),
            "the fit range names '{}', which is no observable of the model", entry.first);
  }
}

void blind_parameter(Model& model, const std::string& name, const Blinding& blinding) {
  const std::vector<Parameter> all = model.loss.parameters();
  const auto found = std::ranges::find(all, name, &Parameter::name);
  require(found != all.end(), "the model has no parameter '{}' to blind", name);
  const bool had_limits = std::isfinite(found->lower()) || std::isfinite(found->upper());
  const Parameter blinded = blind_in_place(*found, blinding);
  std::optional<Parameter>& of_interest = model.parameter_of_interest;
  if (of_interest && of_interest->is(*found)) of_interest = blinded;
  model.notes.push_back(fmt::format(
      "'{}' is blinded as '{}'{}.", name, blinded.name(),
      had_limits ? ", which has no limits, since reaching one would show the offset" : ""));
  // Anything that the loss has stitched has the parameter as it was.
  model.loss = loss_of(terms_of(model.loss));
}

}  // namespace

Model read_model(const std::filesystem::path& path, const ModelOptions& options) {
  const support::StandardFloatMode float_mode;
  if (options.data_options.table.communicator.size() > 1) {
    throw ModelError("read_model: give the communicator in ModelOptions, not in its table options");
  }
  std::optional<Model> model;
  const Reducer reducer(options.communicator);
  reducer.together([&] {
    for (const auto& file : options.patches) reducer.refuse_pipe(file);
    for (const auto& file : {path, options.data}) reducer.refuse_pipe(file);
    model = support::within_memory(path, [&] { return read_with_any_data(path, options); });
  });
  if (!options.range.is_everything()) {
    check_fit_range(*model, options.range);
    model->rows.reset();
  }
  for (const auto& [name, blinding] : options.blind) blind_parameter(*model, name, blinding);
  return std::move(*model);
}

}  // namespace stitch::fit
