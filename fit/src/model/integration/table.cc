#include "fit/src/model/integration/table.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/rule_nodes.h"
#include "fit/src/model/interpolation.h"

namespace stitch::fit {
namespace {

constexpr int kCells = 64;
constexpr int kEntries = kCells + 1 + 2 * kTableMargin;
// How far below the peak the logarithm of zero is put, where a panel is not all zero.
constexpr double kZeroDepth = 800;
// The derivatives of the logarithm of a smaller one would overflow.
constexpr double kSmallestFactor = 1e-150;

Array resampling_matrix() {
  std::vector<double> matrix(std::size_t{Panel::kKronrod} * kEntries);
  for (int entry = 0; entry < kEntries; ++entry) {
    const auto weights = kronrod_interpolation(1.0 * (entry - kTableMargin) / kCells);
    for (std::size_t k = 0; k < weights.size(); ++k) matrix[k * kEntries + entry] = weights[k];
  }
  return Array::copy(matrix, {Panel::kKronrod, kEntries});
}

/// Keys that never fall, such that the last one up to a point is that of its panel. A panel
/// without length gets the key of the next.
std::vector<Array> search_keys(const std::vector<Array>& inputs) {
  std::vector<double> keys = to_vector(inputs[0]);
  const std::span<const double> lengths = inputs[1].values<double>();
  double next = kInfinity;
  for (std::size_t p = keys.size(); p-- > 0;) {
    next = keys[p] = lengths[p] > 0 ? std::fmin(keys[p], next) : next;
  }
  std::ranges::replace(keys, next, -kInfinity);
  return {Array::copy(keys)};
}

}  // namespace

// A table is the rule of the function's own integral. On each panel, the polynomial through its
// logarithms is sampled at equal steps, so that an event reads only six numbers.
Interpolant tabulate(Stitcher& stitcher, const Integral& integral) {
  const stitch::detail::Breakpoints features = Survey(stitcher, integral).along(0);
  const RuleNodes nodes = stitch_rule(stitcher, integral, {features});
  const Value logs = log_of(nodes.integrand);
  Value is_zero = logs == -kInfinity;
  if (const Value& factor = nodes.integrand.factor; !factor.empty()) {
    is_zero = is_zero || abs(factor) < kSmallestFactor;
  }
  const Value top = stop_gradient(max(select(isfinite(logs), logs, -1e300)));
  const Value finite_logs = select(is_zero, top - kZeroDepth, logs);

  Quadrature& quadrature = *nodes.quadrature;
  quadrature.options.tiling.is_even = quadrature.options.is_table = true;
  quadrature.samples = finite_logs + log(maximum(nodes.lengths, 1e-300));

  const auto by_panel = [](const Value& value) { return reshape(value, {-1, Panel::kKronrod}); };
  const Value entries =
      flatten(matmul(by_panel(finite_logs), stitcher.graph().constant(resampling_matrix())));
  const Value floors = select(all(by_panel(is_zero), 1), -kInfinity, 0.0);
  const Value x = by_panel(nodes.x);
  const Value centres = at(x, Panel::kKronrod / 2, 1);
  const double reach = 1 - 2 * unit_rule(Panel::kKronrod).nodes[0][0];
  const Value lengths = (at(x, -1, 1) - at(x, 0, 1)) / reach;
  const Value cells_per_unit = select(lengths == 0.0, 0.0, kCells / lengths);
  static const UserOp kKeys({.name = "search_keys", .compute = search_keys});
  const Value sizes = stop_gradient(abs(lengths));
  const Value keys = kKeys({stop_gradient(centres) - 0.5 * sizes, sizes})[0];

  const auto look_up = [=, &stitcher](const Value& point) -> Height {
    if (Survey* survey = stitcher.context().survey) {
      survey->add_features(point, features);
      return {stop_gradient(0.0 * point)};
    }
    const Value panel = maximum(searchsorted(keys, stop_gradient(point), Side::kRight) - 1, 0);
    const Value cell = (point - gather(centres, panel)) * gather(cells_per_unit, panel);
    const Value first = cast(panel, DType::kFloat64) * double{kEntries} + 0.5 * kCells;
    // Rounding may put a point a little beyond its panel, where derivatives must still flow.
    constexpr double kFarthest = 0.5 * kCells + 0.5;
    return {interpolate(entries, first + clip(cell, -kFarthest, kFarthest)) +
            gather(floors, panel)};
  };
  const Value weights = quadrature.inputs.back() * nodes.lengths;
  return {look_up, sum_over_nodes({finite_logs}, weights)};
}

}  // namespace stitch::fit
