#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/limits/calculators.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

template <class Result>
bool has_nan(const Result& result) {
  return std::ranges::any_of(limits::numbers_of(result), [](double x) { return std::isnan(x); });
}

// The formulas, unless they break the counting bound.
ClsResult automatic_cls(limits::TestFits& fits, double value, HypothesisOptions options) {
  // Below this p-value of five standard deviations, the signal is excluded either way, and toys
  // would only cost time.
  constexpr double kLowestBoundForToys = 2.87e-7;
  ClsResult result = limits::asymptotic_cls(fits, value, options.statistic);
  if (options.asymptotic || fits.has_failed()) return result;
  const double lowest = std::min(result.observed, result.expected.front());
  const std::optional<double> bound = limits::enforce_bound(fits, result);
  const std::optional<std::string> warning = limits::few_events_warning(bound, lowest);
  if (!warning || *bound < kLowestBoundForToys) return result;
  options.toys = limits::kToysForFewEvents;
  result = limits::toy_cls(fits, value, options).result;
  result.warnings.insert(result.warnings.begin(), *warning);
  return result;
}

// Toys replace the formulas if even one limit excludes too few events, so that the band and the
// observed limit come from one method.
bool needs_toys(limits::TestFits& fits, UpperLimit& limit) {
  const double lowest = std::fmin(limit.observed, limit.expected.front());
  if (fits.has_failed() || std::isnan(lowest)) return false;
  const double level = 1 - limit.confidence;
  const std::optional<std::string> warning =
      limits::few_events_warning(limits::bound_above(fits, lowest, level), level);
  if (warning) limit.warnings.push_back(*warning);
  return warning.has_value();
}

// Warns of the places and widths of peaks that vanish with the signal. A fit can move such a peak
// onto any fluctuation, for which the asymptotic formulas do not allow.
void warn_if_local(limits::TestFits& fits, Significance& result) {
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
  require(std::isfinite(value) && value >= 0,
          "cannot test {} = {}: the value must be finite and not negative", signal.name(), value);
  limits::TestFits fits(loss, signal, options.statistic, 0, options);
  ClsResult result = options.toys == 0 ? automatic_cls(fits, value, options)
                                       : limits::toy_cls(fits, value, options).result;
  result.converged = fits.report(std::array{value}, result.warnings) && !has_nan(result);
  return result;
}

Significance significance(const Loss& loss, const Parameter& signal,
                          const HypothesisOptions& options) {
  const support::StandardFloatMode float_mode;
  Significance result{.expected_signal = options.expected_signal.value_or(
                          std::max(node_of(signal).stated_value, 0.0))};
  require(std::isfinite(result.expected_signal) && result.expected_signal >= 0,
          "cannot expect {} = {}: the value must be finite and not negative", signal.name(),
          result.expected_signal);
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

std::vector<double> limits::scan_values(const UpperLimit& limit, std::size_t count) {
  double highest = 0;
  for (const double value : numbers_of(limit)) highest = std::fmax(highest, value);
  std::vector<double> values;
  for (std::size_t i = 1; i <= count && highest > 0; ++i) {
    values.push_back(1.25 * highest * static_cast<double>(i) / static_cast<double>(count));
  }
  return values;
}

UpperLimit upper_limit(const Loss& loss, const Parameter& signal, const LimitOptions& options) {
  const support::StandardFloatMode float_mode;
  constexpr std::size_t kMostPoints = 10'000;
  require(options.confidence > 0.5 && options.confidence < 1,
          "the confidence level must lie between 0.5 and 1, but it is {}", options.confidence);
  require(options.scan_points <= kMostPoints, "a limit's scan has at most {} points, not {}",
          kMostPoints, options.scan_points);
  HypothesisOptions test = options.test;
  limits::TestFits fits(loss, signal, test.statistic, 0, test);
  UpperLimit limit{.parameter = signal.name(),
                   .confidence = options.confidence,
                   .observed = NAN,
                   .expected = {NAN, NAN, NAN, NAN, NAN}};
  if (fits.observed().best().minimum.status == FitStatus::kNotFinite) {
    limit.converged = fits.report({}, limit.warnings);
    return limit;
  }

  limits::find_asymptotic_limits(fits, test.statistic, limit);
  // Fits were made at the asymptotic limits, and their warnings hold for toy limits nearby too.
  const std::array fitted = limits::numbers_of(limit);
  std::vector<double> reported(fitted.begin(), fitted.end());
  if (test.toys == 0 && !test.asymptotic && needs_toys(fits, limit)) {
    test.toys = limits::kToysForFewEvents;
  }
  if (test.toys > 0) {
    limits::find_toy_limits(fits, options, test, limit);
    std::ranges::copy(limits::numbers_of(limit), std::back_inserter(reported));
  } else {
    for (const double value : limits::scan_values(limit, options.scan_points)) {
      limit.scan.push_back(limits::asymptotic_cls(fits, value, test.statistic));
      if (!test.asymptotic) limits::enforce_bound(fits, limit.scan.back());
    }
  }
  limit.converged = fits.report(reported, limit.warnings);
  if (has_nan(limit)) {
    limit.converged = false;
    limit.warnings.push_back(fmt::format(
        "CLs does not fall far enough at any value of '{}' that was tried.", signal.name()));
  }
  return limit;
}

}  // namespace stitch::fit
