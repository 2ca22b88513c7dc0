#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/limits/calculators.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// The formulas, unless they break the counting bound.
ClsResult automatic_cls(limits::TestFits& fits, double value, HypothesisOptions options) {
  // Below this p-value of five standard deviations, the signal is excluded either way, and toys
  // would only cost time.
  constexpr double kLowestBoundForToys = 2.87e-7;
  ClsResult result = limits::asymptotic_cls(fits, value, options.statistic);
  if (options.asymptotic || fits.has_failed()) return result;
  const double lowest = std::min(result.observed, result.expected.front());
  const std::optional<double> bound = limits::enforce_bound(fits, result);
  if (!bound || !limits::breaks(*bound, lowest) || *bound < kLowestBoundForToys) return result;
  options.toys = limits::kToysForFewEvents;
  result = limits::toy_cls(fits, value, options).result;
  result.warnings.insert(result.warnings.begin(), limits::few_events_warning(*bound, lowest));
  return result;
}

// The places and widths of peaks that vanish with the signal. A fit can move such a peak onto any
// fluctuation, for which the asymptotic formulas do not allow.
std::vector<std::string> searched_parameters(limits::TestFits& fits) {
  const std::vector<double> without = fits.observed().held_at(0).values;
  Evaluator& evaluator = fits.evaluator();
  std::vector<std::string> names;
  for (std::size_t i = 0; i < without.size(); ++i) {
    const Parameter& parameter = evaluator.parameters()[i];
    if (parameter.is_fixed() || !evaluator.stitched().traits()[i].moves_peak) continue;
    const numeric::Box box{{parameter.lower()}, {parameter.upper()}};
    const double step = box.modest_step(0, without[i]);
    std::vector<double> moved = without;
    moved[i] += without[i] + step <= parameter.upper() ? step : -step;
    const double level = evaluator.evaluate(without);
    const double rounding =
        numeric::StopRule{.terms = event_count_of(evaluator.data())}.rounding_at(level);
    if (std::abs(evaluator.evaluate(moved) - level) <= rounding) names.push_back(parameter.name());
  }
  return names;
}

void warn_if_local(limits::TestFits& fits, Significance& result) {
  const std::vector<std::string> names = searched_parameters(fits);
  if (names.empty()) return;
  result.warnings.push_back(fmt::format(
      "The significance is local: the fit has also chosen '{}', so the background alone gives such "
      "an excess more often than the p-value says. Ask for toys to get the global one.",
      fmt::join(names, "', '")));
}

}  // namespace

ClsResult cls(const Loss& loss, const Parameter& signal, double value,
              const HypothesisOptions& options) {
  const support::StandardFloatMode float_mode;
  if (!std::isfinite(value) || value < 0) {
    throw ModelError(fmt::format("cannot test {} = {}: the value must be finite and not negative",
                                 signal.name(), value));
  }
  limits::TestFits fits(loss, signal, options.statistic, 0, options);
  ClsResult result = options.toys == 0 ? automatic_cls(fits, value, options)
                                       : limits::toy_cls(fits, value, options).result;
  result.converged =
      fits.report(std::array{value}, result.warnings) &&
      std::ranges::none_of(limits::numbers_of(result), [](double x) { return std::isnan(x); });
  return result;
}

Significance significance(const Loss& loss, const Parameter& signal,
                          const HypothesisOptions& options) {
  const support::StandardFloatMode float_mode;
  Significance result{.expected_signal = options.expected_signal.value_or(
                          std::max(node_of(signal).stated_value, 0.0))};
  if (!std::isfinite(result.expected_signal) || result.expected_signal < 0) {
    throw ModelError(fmt::format("cannot expect {} = {}: the value must be finite and not negative",
                                 signal.name(), result.expected_signal));
  }
  limits::TestFits fits(loss, signal, TestStatistic::kQTilde, result.expected_signal, options);
  if (options.toys == 0) {
    result.observed = std::sqrt(fits.observed().discovery());
    result.p_value = limits::upper_tail(result.observed);
    if (result.observed > 0) warn_if_local(fits, result);
  } else {
    limits::toy_significance(fits, options, result);
  }
  result.expected = std::sqrt(fits.asimov().discovery());
  result.converged = fits.report(std::array{0.0}, result.warnings) && !std::isnan(result.p_value) &&
                     !std::isnan(result.expected);
  return result;
}

}  // namespace stitch::fit
