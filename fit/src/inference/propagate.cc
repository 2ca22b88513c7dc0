#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/propagate.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/result_values.h"
#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/lists.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// A derivative along a flat direction is rounding if it is below this fraction of its terms.
constexpr double kNegligibleDerivative = 1e-5;

/// A quantity to first order in the free parameters of a fit.
struct Linear {
  double value = 0;
  /// Pairs of an index in the result and a derivative that is not zero.
  std::vector<std::pair<std::size_t, double>> derivatives;
  bool is_undetermined = false;
  bool is_at_limit = false;
};

bool changes_along(const Linear& linear, const std::vector<double>& direction) {
  double sum = 0;
  double size = 0;
  for (const auto& [k, derivative] : linear.derivatives) {
    sum += derivative * direction.at(k);
    size += std::abs(derivative * direction[k]);
  }
  return std::abs(sum) > kNegligibleDerivative * size;
}

Linear linearise(const FitResult& result, const Quantity& quantity) {
  if (const std::vector<Observable> observables = quantity.observables(); !observables.empty()) {
    throw ModelError(fmt::format(
        "propagate: the quantity depends on the observable '{}'; put a number in its place",
        observables.front().name()));
  }
  Evaluator evaluator(custom_loss(quantity));
  const auto [values, fitted] = match_values(result, evaluator.parameters());
  std::vector<std::pair<std::size_t, std::size_t>> varied;  // In the evaluator, and in the result.
  Linear linear;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!fitted[i]) continue;
    if (std::isnan(result.parameters[*fitted[i]].error)) {
      linear.is_at_limit = true;
    } else {
      evaluator.vary(i);
      varied.emplace_back(i, *fitted[i]);
    }
  }
  std::vector<double> gradient(varied.empty() ? 0 : values.size());
  linear.value = evaluator.evaluate(values, gradient);
  for (const auto& [i, k] : varied) {
    if (gradient[i] != 0) linear.derivatives.emplace_back(k, gradient[i]);
  }
  linear.is_at_limit &= linear.derivatives.empty();
  linear.is_undetermined = std::ranges::any_of(result.flat_directions, [&](const auto& direction) {
    return changes_along(linear, direction);
  });
  return linear;
}

double covariance_entry(const FitResult& result, std::size_t k, std::size_t l) {
  const std::vector<double>& covariance =
      result.flat_directions.empty() ? result.covariance : result.partial_covariance;
  const std::size_t size = result.parameters.size();
  if (covariance.size() == size * size) return covariance[k * size + l];
  const FittedParameter& parameter = result.parameters[k];
  if (k != l) throw_without_covariance("propagate", parameter, result.parameters[l]);
  return parameter.error * parameter.error;
}

double covariance_between(const FitResult& result, const Linear& a, const Linear& b) {
  const bool has_errors = result.error_method != ErrorMethod::kNone || !result.covariance.empty();
  require(has_errors || result.parameters.empty(),
          "propagate: the result has no covariance, because {}",
          result.converged() ? "no errors were asked for" : "the fit has not converged");
  if (a.is_undetermined || b.is_undetermined || a.is_at_limit || b.is_at_limit) return NAN;
  double sum = 0;
  for (const auto& [k, first] : a.derivatives) {
    for (const auto& [l, second] : b.derivatives)
      sum += first * covariance_entry(result, k, l) * second;
  }
  return sum;
}

}  // namespace

Estimate propagate(const FitResult& result, const Quantity& quantity) {
  const support::StandardFloatMode float_mode;
  const Linear linear = linearise(result, quantity);
  const double variance = covariance_between(result, linear, linear);
  if (linear.is_undetermined) return {linear.value, kInfinity};
  return {linear.value, variance < 0 ? 0 : std::sqrt(variance)};
}

std::vector<double> propagate_covariance(const FitResult& result,
                                         const std::vector<Quantity>& quantities) {
  const support::StandardFloatMode float_mode;
  const std::vector<Linear> linears =
      transformed(quantities, std::bind_front(linearise, std::cref(result)));
  const std::size_t size = linears.size();
  std::vector<double> covariance(size * size);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      covariance[i * size + j] = covariance[j * size + i] =
          covariance_between(result, linears[i], linears[j]);
    }
  }
  return covariance;
}

}  // namespace stitch::fit
