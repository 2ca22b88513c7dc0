#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/limits/calculators.h"
#include "fit/src/inference/limits/counting_bound.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// Weights of 0 and 1, and errors that are the roots of their counts, leave plain counts.
bool has_weights(const std::shared_ptr<Term>& term) {
  const TermDescription& description = term->description();
  if (description.kind == "unbinned_nll" && description.dataset) {
    const auto is_weight = [](double weight) { return weight != 0 && weight != 1; };
    return detail::on_any_rank(std::ranges::any_of(description.dataset->weights(), is_weight),
                               description.dataset->communicator());
  }
  if (description.kind != "binned_nll" || !description.histogram) return false;
  const auto is_poisson = [](double variance, double count) {
    constexpr double kRounding = 1e-4;
    return std::abs(variance - count) <= kRounding * count;
  };
  const Histogram& bins = *description.histogram;
  return !bins.variances().empty() &&
         !std::ranges::equal(bins.variances(), bins.counts(), is_poisson);
}

// The formulas, unless they break the counting bound.
ClsResult automatic_cls(limits::Profiler& profiler, double value, HypothesisOptions options,
                        limits::ToyCount& count) {
  // A signal that the bound itself lets data exclude by five standard deviations is not worth toys.
  constexpr double kLowestBoundForToys = 2.87e-7;
  ClsResult result = limits::asymptotic_cls(profiler, value, options.statistic);
  if (options.asymptotic || profiler.has_failed()) return result;
  const double lowest = std::min(result.observed, result.expected.front());
  const std::optional<double> bound = limits::enforce_bound(profiler, result);
  if (!bound || !limits::breaks(*bound, lowest) || *bound < kLowestBoundForToys) return result;
  options.toys = limits::kToysForFewEvents;
  result = limits::toy_cls(profiler, value, options, count).result;
  result.warnings.insert(result.warnings.begin(), limits::few_events_warning(*bound, lowest));
  return result;
}

// The places and widths of peaks that vanish with the signal. A fit can move such a peak onto any
// fluctuation, for which the asymptotic formulas do not allow.
std::vector<std::string> searched_parameters(limits::Profiler& profiler) {
  const std::vector<double> without = profiler.observed().held_at(0).values;
  Evaluator& evaluator = profiler.evaluator();
  std::vector<std::string> names;
  for (std::size_t i = 0; i < without.size(); ++i) {
    const Parameter& parameter = evaluator.parameters()[i];
    if (parameter.is_fixed() || !evaluator.traits()[i].moves_peak) continue;
    const numeric::Box box{{parameter.lower()}, {parameter.upper()}};
    const double step = box.modest_step(0, without[i]);
    std::vector<double> moved = without;
    moved[i] += without[i] + step <= parameter.upper() ? step : -step;
    const double level = evaluator.value(without);
    const double rounding = numeric::StopRule{.terms = evaluator.event_count()}.rounding_at(level);
    if (std::abs(evaluator.value(moved) - level) <= rounding) names.push_back(parameter.name());
  }
  return names;
}

void warn_if_local(limits::Profiler& profiler, Significance& result) {
  const std::vector<std::string> names = searched_parameters(profiler);
  if (names.empty()) return;
  result.warnings.push_back(fmt::format(
      "The significance is local: the fit has also chosen '{}', so the background alone gives such "
      "an excess more often than the p-value says. Ask for toys to get the global one.",
      fmt::join(names, "', '")));
}

}  // namespace

void limits::require_testable(const Loss& loss, const HypothesisOptions& options) {
  constexpr std::uint64_t kMostToys = 100'000'000;
  if (options.toys > kMostToys) {
    throw ModelError(fmt::format("a test takes at most {} toys, not {}", kMostToys, options.toys));
  }
  if (options.asymptotic && options.toys > 0) {
    throw ModelError("a test is either asymptotic or uses toys; give only one of these options");
  }
  if (std::ranges::none_of(terms_of(loss), has_weights)) return;
  throw ModelError(
      "the data have event weights, for which CLs, limits and significances are not valid; test "
      "unweighted data, or use the errors and profile intervals of a fit, which are corrected for "
      "weights");
}

ClsResult cls(const Loss& loss, const Parameter& signal, double value,
              const HypothesisOptions& options) {
  const support::StandardFloatMode float_mode;
  if (!std::isfinite(value) || value < 0) {
    throw ModelError(fmt::format("cannot test {} = {}: the value must be finite and not negative",
                                 signal.name(), value));
  }
  limits::require_testable(loss, options);
  limits::Profiler profiler(loss, signal, options.statistic, 0, options.fit);
  limits::ToyCount count;
  ClsResult result = options.toys == 0 ? automatic_cls(profiler, value, options, count)
                                       : limits::toy_cls(profiler, value, options, count).result;
  const bool are_toys_good = count.report(result.warnings);
  result.converged =
      profiler.report(std::array{value}, result.warnings) && are_toys_good &&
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
  limits::require_testable(loss, options);
  limits::Profiler profiler(loss, signal, TestStatistic::kQTilde, result.expected_signal,
                            options.fit);
  limits::ToyCount count;
  if (options.toys == 0) {
    result.observed = std::sqrt(profiler.observed().discovery());
    result.p_value = limits::upper_tail(result.observed);
    if (result.observed > 0) warn_if_local(profiler, result);
  } else {
    limits::toy_significance(profiler, options, count, result);
  }
  result.expected = std::sqrt(profiler.asimov().discovery());
  const bool are_toys_good = count.report(result.warnings);
  result.converged = profiler.report(std::array{0.0}, result.warnings) && are_toys_good &&
                     !std::isnan(result.p_value) && !std::isnan(result.expected);
  return result;
}

}  // namespace stitch::fit
