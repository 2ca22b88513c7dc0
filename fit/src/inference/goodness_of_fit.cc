#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/goodness_of_fit.h>

#include <algorithm>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>

#include "fit/src/inference/result_values.h"
#include "fit/src/inference/sparse_bins.h"
#include "fit/src/likelihood/evaluator.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

std::int64_t count_determined(const FitResult& best, const MatchedValues& matched) {
  std::vector<bool> is_used(best.parameters.size());
  for (const std::optional<std::size_t>& k : matched.fitted) {
    if (k) is_used[*k] = true;
  }
  const auto lies_within = [&](const std::vector<double>& direction) {
    for (std::size_t k = 0; k < is_used.size(); ++k) {
      if (direction.at(k) != 0 && !is_used[k]) return false;
    }
    return true;
  };
  return std::count(is_used.begin(), is_used.end(), true) -
         std::ranges::count_if(best.flat_directions, lies_within);
}

double chi_squared_tail(double chi_squared, double degrees) {
  if (degrees <= 0 || std::isnan(chi_squared)) return NAN;
  if (std::isinf(chi_squared)) return 0;
  if (chi_squared < 1e-40) return 1;
  // Boost overflows on the way to a tail of 1 for very many degrees.
  namespace policies = boost::math::policies;
  return boost::math::gamma_q(
      degrees / 2, chi_squared / 2,
      policies::make_policy(policies::overflow_error<policies::ignore_error>()));
}

/// The share of `toys` that reach `deviance`, ties included.
double toy_tail(double deviance, const std::vector<double>& toys) {
  constexpr double kTie = 1e-6;
  const auto size = static_cast<double>(toys.size());
  const auto reaching =
      std::ranges::count_if(toys, [&](double toy) { return toy >= deviance - kTie; });
  if (reaching > 0 || toys.empty()) return static_cast<double>(reaching) / size;
  // Beyond all toys, a scaled chi-squared with their mean and variance gives the order of size.
  double mean = 0;
  double variance = 0;
  for (const double toy : toys) mean += toy / size;
  for (const double toy : toys) variance += (toy - mean) * (toy - mean) / size;
  const double scale = variance / (2 * mean);
  return scale > kTie ? std::min(chi_squared_tail(deviance / scale, mean / scale), 1 / size) : 0;
}

}  // namespace

GoodnessOfFit goodness_of_fit(const Loss& loss, const FitResult& best) {
  const support::StandardFloatMode float_mode;
  if (!best.converged()) {
    throw ModelError(
        fmt::format("goodness_of_fit: it needs a converged fit, but the status is '{}'",
                    to_string(best.status)));
  }
  Evaluator evaluator(loss);
  const MatchedValues matched = match_values(best, evaluator.parameters());
  const std::vector<std::optional<Deviance>> deviances = evaluator.deviances(matched.values);
  GoodnessOfFit result{.degrees_of_freedom = -count_determined(best, matched)};
  for (std::size_t t = 0; t < deviances.size(); ++t) {
    if (!deviances[t]) {
      throw ModelError(fmt::format(
          "goodness_of_fit: the value of '{}' says nothing of the quality of a fit; pass a loss "
          "without it, with binned_nll of a histogram in the place of unbinned events",
          terms_of(loss)[t]->description().kind));
    }
    result.chi_squared += deviances[t]->chi_squared;
    result.degrees_of_freedom += deviances[t]->measurements;
  }
  result.p_value =
      chi_squared_tail(result.chi_squared, static_cast<double>(result.degrees_of_freedom));
  // Toys have no weights, so they cannot stand for weighted bins.
  const bool can_simulate = !std::isnan(result.p_value) && !evaluator.is_weighted();
  if (can_simulate && has_sparse_bins(evaluator, matched.values, result.degrees_of_freedom)) {
    result.p_value = toy_tail(result.chi_squared, toy_deviances(loss, matched));
  }
  return result;
}

}  // namespace stitch::fit
