#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/propagate.h>
#include <stitch/gradients/sparse.h>
#include <stitch/ops/shapes.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/result_values.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/lists.h"
#include "fit/src/model/stitcher.h"
#include "fit/src/solve/curvature.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// A derivative along a flat direction is rounding if it is below this fraction of its terms.
constexpr double kNegligibleDerivative = 1e-5;

/// A quantity to first order in the free parameters of a fit.
struct Linear {
  double value = 0;
  /// Pairs of an index in the result and a derivative that is not zero. An index may repeat.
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

bool changes_along_flat_directions(const Linear& linear, const FitResult& result) {
  if (numeric::may_lack_directions(result.flat_directions.size(), result.parameters.size())) {
    // It may change along one that is not listed.
    return std::ranges::any_of(linear.derivatives, [&](const auto& derivative) {
      return std::isinf(result.parameters[derivative.first].error);
    });
  }
  return std::ranges::any_of(result.flat_directions,
                             [&](const auto& along) { return changes_along(linear, along); });
}

/// One for each element.
std::vector<Linear> linearise(const FitResult& result, const Quantity& quantity) {
  if (const std::vector<Observable> observables = quantity.observables(); !observables.empty()) {
    throw ModelError(fmt::format(
        "propagate: the quantity depends on the observable '{}'; put a number in its place",
        observables.front().name()));
  }
  const std::vector<Parameter> parameters = quantity.parameters();
  const auto [values, fitted] = match_values(result, parameters);
  ParameterValues at_fit;
  std::unordered_map<const detail::QuantityNode*, std::optional<std::size_t>> index_in_result;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    at_fit[&node_of(parameters[i])] = values[i];
    index_in_result[&node_of(parameters[i])] = fitted[i];
  }
  Stitcher stitcher(std::move(at_fit));
  const Value elements = flatten(stitcher(quantity));
  std::vector<Value> variables;
  std::vector<std::optional<std::size_t>> index_of_column;
  for (const auto& [variable, held] : stitcher.blocks()) {
    const auto own =
        transformed(held, [&](const Parameter& one) { return index_in_result.at(&node_of(one)); });
    if (std::ranges::none_of(own, &std::optional<std::size_t>::has_value)) continue;
    variables.push_back(variable);
    index_of_column.insert(index_of_column.end(), own.begin(), own.end());
  }

  const SparseValue jacobian =
      variables.empty() ? SparseValue() : sparse_jacobian(elements, variables);
  std::vector<Value> fetches = {elements};
  if (!variables.empty()) fetches.push_back(jacobian.values);
  if (!jacobian.has_fixed_pattern()) {
    fetches.insert(fetches.end(), {jacobian.computed.rows, jacobian.computed.columns});
  }
  const std::vector<Array> found = run_once(stitcher, fetches);
  using Indices = std::span<const std::int64_t>;
  const Indices rows = found.size() > 2 ? found[2].values<std::int64_t>() : jacobian.rows;
  const Indices columns = found.size() > 2 ? found[3].values<std::int64_t>() : jacobian.columns;

  std::vector<Linear> linears =
      transformed(found[0].values<double>(), [](double value) { return Linear{value}; });
  for (std::size_t entry = 0; entry < rows.size(); ++entry) {
    const std::optional<std::size_t> k = index_of_column[columns[entry]];
    if (!k) continue;
    Linear& linear = linears[rows[entry]];
    if (std::isnan(result.parameters[*k].error)) {
      linear.is_at_limit = true;
    } else if (const double derivative = found[1].values<double>()[entry]; derivative != 0) {
      linear.derivatives.emplace_back(*k, derivative);
    }
  }
  for (Linear& linear : linears) {
    linear.is_at_limit &= linear.derivatives.empty();
    linear.is_undetermined = changes_along_flat_directions(linear, result);
  }
  return linears;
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
  require_scalar(quantity, "propagate: the quantity", "use propagate_elements");
  return propagate_elements(result, quantity).front();
}

std::vector<Estimate> propagate_elements(const FitResult& result, const Quantity& array) {
  const support::StandardFloatMode float_mode;
  return transformed(linearise(result, array), [&](const Linear& linear) -> Estimate {
    const double variance = covariance_between(result, linear, linear);
    if (linear.is_undetermined) return {linear.value, kInfinity};
    return {linear.value, variance < 0 ? 0 : std::sqrt(variance)};
  });
}

std::vector<double> propagate_covariance(const FitResult& result,
                                         const std::vector<Quantity>& quantities) {
  const support::StandardFloatMode float_mode;
  std::vector<Linear> linears;
  for (const Quantity& quantity : quantities) {
    std::ranges::move(linearise(result, quantity), std::back_inserter(linears));
  }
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
