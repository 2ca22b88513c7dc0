#include <fmt/format.h>
#include <stitch/fit/categories.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/error.h>
#include <stitch/fit/sweights.h>

#include <algorithm>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <numeric>

#include "fit/src/inference/fitter.h"
#include "fit/src/likelihood/density_in_range.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/categories/categories.h"
#include "fit/src/model/density_node.h"
#include "fit/src/solve/factor/cholesky.h"
#include "fit/src/solve/linear_algebra.h"
#include "support/host/float_mode.h"

// With densities f, yields N and F = N.f, the sWeights of an event are V f / F, where the inverse
// of V is the sum of f f' / F^2 over the events. They add up to 1 only where the likelihood is at
// its maximum in each yield on its own. A fit with limits, constraints, or fixed or related yields
// ends elsewhere, so that maximum is found here.

namespace stitch::fit {
namespace {

constexpr double kSmallestPivot = 1e-12;

/// The events in range, and the components' densities there.
struct Events {
  std::size_t components = 0;
  std::vector<std::size_t> rows;
  std::vector<double> weights;
  /// Event by event. Each is divided by its largest, which cancels in f / F and avoids underflow.
  std::vector<double> densities;

  [[nodiscard]] std::span<const double> densities_at(std::size_t event) const {
    return std::span(densities).subspan(event * components, components);
  }
};

Events events_of(const Density& model, const Dataset& data) {
  std::vector<std::vector<double>> logs;
  for (const Density& component : model.components()) logs.push_back(component.logpdf(data));
  std::vector<bool> is_in_range(data.size(), true);
  for (const Observable& x : node_of(model).coordinates()) {
    const std::span<const double> column = data.column(x.name());
    for (std::size_t row = 0; row < data.size(); ++row) {
      if (!x.contains(column[row])) is_in_range[row] = false;
    }
  }
  Events events{.components = logs.size()};
  for (std::size_t row = 0; row < data.size(); ++row) {
    const double weight = data.is_weighted() ? data.weights()[row] : 1;
    if (!is_in_range[row] || weight == 0) continue;
    double largest = -kInfinity;
    for (const std::vector<double>& log : logs) largest = std::max(largest, log[row]);
    require(std::isfinite(largest),
            "sweights: the model is {} at event {}; fit it to these data first",
            largest < 0 ? "zero" : "infinite", row + 1);
    events.rows.push_back(row);
    events.weights.push_back(weight);
    for (const std::vector<double>& log : logs) {
      events.densities.push_back(std::exp(log[row] - largest));
    }
  }
  return events;
}

/// The derivatives of the log-likelihood in the yields.
struct YieldCurvature {
  std::vector<double> gradient;
  numeric::Cholesky information;
  bool is_positive = false;
};

YieldCurvature curvature_at(const Events& events, std::span<const double> yields,
                            const Reducer& reducer) {
  const std::size_t size = yields.size();
  std::vector<double> sums(size * size + size);  // The matrix, then the gradient.
  for (std::size_t e = 0; e < events.rows.size(); ++e) {
    const std::span<const double> f = events.densities_at(e);
    const double total = numeric::dot(f, yields);
    for (std::size_t i = 0; i < size; ++i) {
      const double term = events.weights[e] * f[i] / total;
      sums[size * size + i] += term;
      for (std::size_t j = 0; j < size; ++j) sums[i * size + j] += term * f[j] / total;
    }
  }
  reducer.sum(sums, {.purpose = "sweights"});
  YieldCurvature result;
  for (std::size_t i = 0; i < size; ++i) result.gradient.push_back(sums[size * size + i] - 1);
  numeric::SymmetricMatrix matrix;
  std::vector<double> lessened = sums;
  for (std::size_t i = 0; i < size; ++i) lessened[i * size + i] *= 1 - kSmallestPivot;
  matrix.assign_dense(lessened, size);
  if (!result.information.factor(matrix)) return result;
  matrix.assign_dense(sums, size);
  result.is_positive = result.information.factor(matrix);
  return result;
}

// Newton's method. A step may at most halve F at any event. For positive weights such a step always
// raises the likelihood, which is concave, so there is no need for a line search.
YieldCurvature fit_yields(const Events& events, std::vector<double>& yields,
                          const Reducer& reducer) {
  constexpr int kMostSteps = 200;
  // The relative change of F, which the next step would square.
  constexpr double kLastChange = 1e-6;
  bool has_converged = false;
  for (int count = 0; count < kMostSteps; ++count) {
    YieldCurvature curvature = curvature_at(events, yields, reducer);
    require(curvature.is_positive || count > 0,
            "sweights: the data cannot tell the components apart; some have the same shape, there "
            "are too few events in range, or negative weights outweigh the others");
    if (!curvature.is_positive) break;
    if (has_converged) return curvature;
    std::vector<double>& step = curvature.gradient;
    curvature.information.solve(step);
    double decrease = 0;
    double change = 0;
    for (std::size_t e = 0; e < events.rows.size(); ++e) {
      const std::span<const double> f = events.densities_at(e);
      const double relative = numeric::dot(f, step) / numeric::dot(f, yields);
      decrease = std::max(decrease, -relative);
      change = std::max(change, std::abs(relative));
    }
    reducer.keep_largest({&decrease, 1});
    reducer.keep_largest({&change, 1});
    for (std::size_t i = 0; i < yields.size(); ++i)
      yields[i] += step[i] / std::max(2 * decrease, 1.0);
    has_converged = change < kLastChange;
  }
  throw ModelError(
      "sweights: without limits, the likelihood has no maximum in the yields; a component has no "
      "events where it lies, or negative weights outweigh the others there");
}

// Shapes that were fitted with constraints, or in a larger fit, are near the best for these data
// but not at it. So this is a likelihood-ratio test, which such shapes pass.
void refuse_unfitted_shapes(const Density& model, const Dataset& data,
                            std::span<const double> yields, double typical_weight) {
  constexpr double kFiveSigma = 5.7e-7;
  // Any decrease of the loss is evidence, whether or not the fit gets to its end.
  constexpr int kMostEvaluations = 100;
  std::vector<Quantity> own_yields;
  for (const double yield : yields) {
    own_yields.push_back(
        Parameter(fmt::format("sweights' yield {}", own_yields.size()), std::max(yield, 0.0), 0));
  }
  const Loss loss = unbinned_nll(extended_mixture(model.components(), own_yields), data);
  const std::vector<Parameter> parameters = loss.parameters();
  std::vector<std::size_t> shapes;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto is_this = [&](const Quantity& yield) { return yield.is(parameters[i]); };
    if (parameters[i].is_fixed() || std::ranges::any_of(own_yields, is_this)) continue;
    shapes.push_back(i);
    names.push_back(parameters[i].name());
  }
  if (shapes.empty()) return;

  Evaluator evaluator(loss);
  Fitter fitter(evaluator, {.errors = ErrorMethod::kNone, .max_evaluations = kMostEvaluations});
  const Minimum held = fitter.minimize(evaluator.current_values(), shapes);
  const double decrease = (held.nll - fitter.minimize(held.values).nll) / typical_weight;
  if (!(decrease > 0) || !std::isfinite(decrease) ||
      boost::math::gamma_q(static_cast<double>(shapes.size()) / 2, decrease) > kFiveSigma) {
    return;
  }
  throw ModelError(fmt::format(
      "sweights: the model has not been fitted to these data: fitting {} would lower the loss by "
      "{:.3g}; minimize first, or fix the parameters that are known from elsewhere",
      fmt::join(names, ", "), decrease * typical_weight));
}

/// Adds the sWeights of the events in `range` to the columns of those of all events.
void add_selected(std::vector<std::vector<double>>& columns,
                  const std::vector<std::vector<double>>& selected, const Dataset& data,
                  const FitRange& range) {
  if (columns.empty()) columns.assign(selected.size(), std::vector<double>(data.size()));
  require(columns.size() == selected.size(),
          "sweights: the states differ in their number of components; give it the density and the "
          "events of one state at a time");
  for (std::size_t row = 0, next = 0; row < data.size(); ++row) {
    const auto holds = [&](const auto& entry) {
      return range.contains(entry.first, data.column(entry.first)[row]);
    };
    if (!std::ranges::all_of(range.intervals(), holds)) continue;
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i][row] = selected[i][next];
    ++next;
  }
}

std::vector<std::vector<double>> sweights_by_state(const Density& model, const Observable& category,
                                                   const Dataset& data, const FitRange& range) {
  check_states(data, {category}, {});
  std::vector<std::vector<double>> columns;
  for (const State& state : category.states()) {
    if (!range.contains(category.name(), state.value)) continue;
    const FitRange rows = FitRange::states(category, {state.value});
    const Density own = model_of_state(model, state.label);
    add_selected(columns, sweights(own, rows.select(data), range_for(own, range)), data, rows);
  }
  return columns;
}

}  // namespace

std::vector<std::vector<double>> sweights(const Density& model, const Dataset& data) {
  const support::StandardFloatMode float_mode;
  if (node_of(model).selector()) return sweights(model, data, FitRange());
  require(model.is_extended() && model.components().size() >= 2,
          "sweights: '{}' is not a sum of components with yields; make it with extended_mixture",
          model.name());
  const Reducer reducer(data.communicator());
  Events events;
  reducer.together([&] { events = events_of(model, data); });
  std::array sums = {std::accumulate(events.weights.begin(), events.weights.end(), 0.0),
                     numeric::dot(events.weights, events.weights)};
  reducer.sum(sums, {.purpose = "sweights"});
  const auto [total, squares] = sums;
  require(total > 0, "sweights: there are no events in range, or their weights cancel");

  // Positive yields make F positive at every event.
  constexpr double kSmallestStart = 1e-4;
  std::vector<double> yields = model.coefficients();
  for (double& yield : yields) yield = std::fmin(std::fmax(yield, kSmallestStart * total), total);
  const YieldCurvature curvature = fit_yields(events, yields, reducer);
  refuse_unfitted_shapes(model, data, yields, squares / total);

  std::vector<std::vector<double>> columns(yields.size(), std::vector<double>(data.size()));
  std::vector<double> row;
  for (std::size_t e = 0; e < events.rows.size(); ++e) {
    const std::span<const double> f = events.densities_at(e);
    const double factor = events.weights[e] / numeric::dot(f, yields);
    row.assign(f.begin(), f.end());
    curvature.information.solve(row);
    for (std::size_t i = 0; i < row.size(); ++i) columns[i][events.rows[e]] = factor * row[i];
  }
  return columns;
}

std::vector<std::vector<double>> sweights(const Density& model, const Dataset& data,
                                          const FitRange& range) {
  const support::StandardFloatMode float_mode;
  density_in_range(model, range);
  if (const auto category = node_of(model).selector())
    return sweights_by_state(model, *category, data, range);
  std::vector<Density> components = model.components();
  if (range.is_everything() || !model.is_extended() || components.size() < 2) {
    return sweights(model, data);
  }
  std::vector<Quantity> yields;
  for (const double yield : model.coefficients()) {
    Density& component = components[yields.size()];
    const FitRange own = range_for(component, range);
    const double fraction = density_in_range(extended(component, 1), own).expected_count();
    require(fraction > 0, "sweights: the component '{}' is zero in the fit range; leave it out",
            component.name());
    component = density_in_range(component, own);
    yields.emplace_back(yield * fraction);
  }
  std::vector<std::vector<double>> columns;
  add_selected(columns, sweights(extended_mixture(components, yields), range.select(data)), data,
               range);
  return columns;
}

}  // namespace stitch::fit
