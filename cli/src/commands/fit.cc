#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/goodness_of_fit.h>
#include <stitch/fit/minimize.h>

#include <algorithm>

#include "cli/src/commands.h"
#include "cli/src/output.h"
#include "cli/src/words.h"

namespace stitch::cli {
namespace {

void apply_label(const fit::Model& model, const std::string& word) {
  auto [name, label] = split_assignment("--label", word, "NAME=TEXT[UNIT]");
  std::string unit;
  if (const std::size_t open = label.rfind('[');
      label.ends_with(']') && open != std::string::npos) {
    unit = label.substr(open + 1, label.size() - open - 2);
    label.erase(open);
    while (label.ends_with(' ')) label.pop_back();
  }
  bool is_known = false;
  for (const fit::ModelChannel& channel : model.channels) {
    for (const auto& list : {channel.density.observables(), channel.density.conditions()}) {
      const auto found = std::ranges::find(list, name, &fit::Observable::name);
      if (found != list.end()) found->set_label(label.empty() ? name : label, unit);
      is_known = is_known || found != list.end();
    }
  }
  if (!is_known) throw Error(fmt::format("--label: no density has the observable '{}'", name));
}

// Wrong names are refused before the fit takes its time.
fit::PlotOptions plot_options_of(const Arguments& arguments, const fit::Model& model) {
  for (const std::string& word : arguments.labels) apply_label(model, word);
  fit::PlotOptions options = arguments.plot;
  for (const std::string& name : arguments.plot_axes) options.observables.emplace_back(name);
  options.cut = fit_range_of("--plot-cut", arguments.plot_cuts);
  static_cast<void>(fit::options_of_channels(
      model.channels, {.observables = options.observables, .cut = options.cut}));
  return options;
}

fit::FitResult run_fit(const fit::Loss& loss, const fit::FitOptions& options) {
  const support::ProgressBar bar("fitting");
  return minimize(loss, options);
}

std::string fit_json(const fit::FitResult& result, const std::optional<fit::RowCounts>& rows,
                     const std::optional<fit::GoodnessOfFit>& goodness) {
  std::string text = result.to_json();
  if (!rows && !goodness) return text;
  Json json;
  add_rows(json, rows);
  if (goodness) {
    json["goodness"] = {{"chi_squared", goodness->chi_squared},
                        {"degrees_of_freedom", goodness->degrees_of_freedom},
                        {"p_value", goodness->p_value}};
  }
  // The two objects are joined as text, since parsing the first is quadratic in its parameters.
  text.resize(text.rfind("\n}"));
  text += ',';
  return text.append(text_of(json), 1);
}

void print_result(const Arguments& arguments, const fit::Model& model,
                  const fit::FitResult& result) {
  std::optional<fit::GoodnessOfFit> goodness;
  if (arguments.goodness && result.converged()) goodness = goodness_of_fit(model.loss, result);
  if (arguments.json) {
    warn(result.warnings);
    return print(fit_json(result, model.rows, goodness));
  }
  print(result.table());
  if (!goodness) return;
  print(fmt::format("\nchi-squared {:.5g} for {} degrees of freedom, p = {:.3g}",
                    goodness->chi_squared, goodness->degrees_of_freedom, goodness->p_value));
}

}  // namespace

std::optional<fit::FitResult> first_fit(const Arguments& arguments, const fit::Loss& loss,
                                        std::string_view consequence) {
  fit::FitOptions options = arguments.fit;
  options.covariance = fit::Covariance::kNone;
  fit::FitResult result = run_fit(loss, options);
  warn(result.warnings);
  if (result.converged()) return result;
  tell("error", fmt::format("the fit has failed, so {}", consequence));
  return std::nullopt;
}

ExitStatus fit_command(const Arguments& arguments) {
  if (!arguments.blind.empty() && !arguments.plot_file.empty() && !arguments.shows_blinded) {
    throw Error(
        "--plot would draw the model at the true values of --blind; add --show-blinded to allow "
        "that");
  }
  const fit::Model model = load_model_with_data(arguments);
  const auto is_unbinned = [](const fit::ModelChannel& channel) { return !channel.histogram; };
  if (arguments.goodness && std::ranges::any_of(model.channels, is_unbinned)) {
    throw Error("--goodness needs binned data; for events, look at the pulls that --plot draws");
  }
  const fit::PlotOptions plot_options = plot_options_of(arguments, model);
  const fit::FitResult result = run_fit(model.loss, arguments.fit);
  save_and_print(result, arguments.save_file, [&] { print_result(arguments, model, result); });

  try {
    const fit::ShowBlinded as_asked;
    if (!arguments.plot_file.empty()) save(plot_fit(model, plot_options), arguments.plot_file);
  } catch (const fit::ModelError& error) {
    // A failed fit may end where the model has no shape, and that is not the user's mistake.
    if (result.converged()) throw;
    tell("warning", std::string("there is no plot: ") + error.what());
  }
  // All ranks take part if they share the events, and the first one writes.
  if (!arguments.hs3_file.empty() &&
      (!is_silent() || std::ranges::any_of(model.channels, is_unbinned))) {
    write_hs3(arguments.hs3_file, model.loss, model.parameter_of_interest);
  }
  return status_of(result.converged());
}

}  // namespace stitch::cli
