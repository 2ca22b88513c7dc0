#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/sweights.h>

#include <algorithm>
#include <cmath>

#include "fit/src/minimize/matrix.h"
#include "host/float_mode.h"

namespace stitch::fit {
namespace {

using Columns = std::vector<std::vector<double>>;

constexpr double kSmallestPivot = 1e-12;

// A component is uniform in the observables of the mixture that it lacks.
std::vector<double> log_density(const Density& component,
                                const std::vector<Observable>& observables, const Dataset& data) {
  std::vector<double> logs = component.logpdf(data);
  const std::vector<Observable> own = component.observables();
  for (const Observable& observable : observables) {
    if (std::ranges::count(own, observable.name(), &Observable::name) > 0) continue;
    double length = 0;
    for (const Range& range : observable.ranges()) length += range.upper - range.lower;
    for (double& element : logs) element -= std::log(length);
  }
  return logs;
}

std::vector<bool> rows_in_range(const Density& model, const Dataset& data) {
  std::vector<bool> is_in_range(data.size(), true);
  for (const std::vector<Observable>& observables : {model.observables(), model.conditions()}) {
    for (const Observable& observable : observables) {
      const std::span<const double> column = data.column(observable.name());
      for (std::size_t e = 0; e < data.size(); ++e) {
        if (!observable.contains(column[e])) is_in_range[e] = false;
      }
    }
  }
  return is_in_range;
}

// Per component and event: its density over the sum of all densities times their yields.
Columns shares_of(const Density& model, const Dataset& data) {
  Columns shares;
  for (const Density& component : model.components()) {
    shares.push_back(log_density(component, model.observables(), data));
  }
  const std::vector<double> yields = model.coefficients();
  const std::vector<bool> is_in_range = rows_in_range(model, data);
  for (std::size_t e = 0; e < data.size(); ++e) {
    double largest = -kInfinity;
    for (const std::vector<double>& share : shares) largest = std::max(largest, share[e]);
    double total = 0;
    for (std::size_t i = 0; i < shares.size(); ++i) {
      shares[i][e] = std::exp(shares[i][e] - largest);
      total += yields[i] * shares[i][e];
    }
    if (is_in_range[e] && !(total > 0)) {
      throw ModelError(fmt::format(
          "sweights: the model is not positive at event {}; fit it to these data first", e + 1));
    }
    for (std::vector<double>& share : shares) share[e] = is_in_range[e] ? share[e] / total : 0;
  }
  return shares;
}

// The inverse of the yields' covariance.
numeric::Cholesky information_of(const Columns& shares, const Dataset& data) {
  const std::span<const double> weights = data.weights();
  const std::size_t size = shares.size();
  numeric::SymmetricMatrix whole;
  const std::span<double> matrix = whole.dense(size);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      for (std::size_t e = 0; e < shares[i].size(); ++e) {
        matrix[i * size + j] += (weights.empty() ? 1 : weights[e]) * shares[i][e] * shares[j][e];
      }
    }
  }
  data.communicator().sum(matrix, {.purpose = "sweights"});
  numeric::SymmetricMatrix less = whole;
  const std::span<double> reduced = less.dense(size);
  for (std::size_t i = 0; i < size; ++i) reduced[i * size + i] *= 1 - kSmallestPivot;
  numeric::Cholesky factor;
  if (!factor.factor(less) || !factor.factor(whole)) {
    throw ModelError(
        "sweights: the data cannot tell the components apart; some have the same shape, or there "
        "are too few events in range");
  }
  return factor;
}

}  // namespace

std::vector<std::vector<double>> sweights(const Density& model, const Dataset& data) {
  const host::StandardFloatMode float_mode;
  if (!model.is_extended() || model.components().size() < 2) {
    throw ModelError(fmt::format(
        "sweights: '{}' is not a sum of components with yields; make it with extended_mixture",
        model.name()));
  }
  Columns columns;
  data.communicator().together([&] { columns = shares_of(model, data); });
  const numeric::Cholesky information = information_of(columns, data);
  std::vector<double> row(columns.size());
  for (std::size_t e = 0; e < data.size(); ++e) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = columns[i][e];
    information.solve(row);
    const double weight = data.is_weighted() ? data.weights()[e] : 1;
    for (std::size_t i = 0; i < row.size(); ++i) columns[i][e] = weight * row[i];
  }
  return columns;
}

}  // namespace stitch::fit
