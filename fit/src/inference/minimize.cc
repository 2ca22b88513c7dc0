#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/minimize.h>

#include "fit/src/inference/profiles/profile.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// Warns of data that are empty. Throws if all are, unless their number is itself a measurement.
std::vector<std::string> check_events(const Loss& loss, const Evaluator& evaluator) {
  std::vector<std::string> warnings;
  bool has_events = false;
  bool has_count = false;
  for (std::size_t t = 0; t < terms_of(loss).size(); ++t) {
    const TermDescription& term = terms_of(loss)[t]->description();
    const TermData& data = evaluator.data()[t];
    has_events |= data.event_count != 0 || data.is_weighted || term.type == TermType::kHistFactory;
    if (data.event_count != 0 || !(term.dataset || term.histogram)) continue;
    const bool is_extended = term.density && term.density->is_extended();
    has_count |= is_extended;
    const std::string subject = term.density ? "'" + term.density->name() + "'" : term.kind;
    warnings.push_back(data.is_weighted
                           ? fmt::format("The weights of the events for {} add up to 0.", subject)
                           : fmt::format("There are no events in the range of {}, so {}.", subject,
                                         is_extended ? "only its expected count enters the fit"
                                                     : "it adds nothing to the fit"));
  }
  if (warnings.empty() || has_events || has_count) return warnings;
  throw DataError(
      "minimize: there are no events to fit; check that the data lie in the ranges of the "
      "observables");
}

FitResult minimize_in(Evaluator& evaluator, const FitOptions& options) {
  const Loss& loss = evaluator.loss();
  Fitter fitter(evaluator, options);
  const std::vector<std::string> warnings = check_events(loss, evaluator);
  FitResult result = fitter.fit_from_afar(evaluator.current_values());
  result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
  for (std::size_t k = 0; k < result.parameters.size(); ++k) {
    set_fitted_value(evaluator.parameters()[fitter.free()[k]], result.parameters[k].value);
  }
  if (options.errors == ErrorMethod::kProfile && result.converged()) add_intervals(fitter, result);
  return result;
}

}  // namespace

FitResult minimize(const Loss& loss, const FitOptions& options) {
  Evaluator evaluator(loss, options.session);
  FitResult first = minimize_in(evaluator, options);
  if (!evaluator.needs_new_graph(evaluator.current_values())) return first;
  Evaluator nearer(loss, options.session);
  FitResult result = minimize_in(nearer, options);
  result.initial_nll = first.initial_nll;
  result.evaluations += first.evaluations;
  return result;
}

}  // namespace stitch::fit
