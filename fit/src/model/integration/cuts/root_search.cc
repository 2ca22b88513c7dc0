#include "fit/src/model/integration/cuts/root_search.h"

#include <stitch/stitch.h>

#include <cmath>

namespace stitch::fit {
namespace {

constexpr int kBisections = 20;
// Each step along the chord makes one more order of derivatives right, and one is to spare.
constexpr int kChordSteps = 3;
// A grid reaches sinh of this towards an infinite end, which is 1e10.
constexpr double kReach = 24;
constexpr double kDifferenceStep = 1e-6;

Value as_number(const Value& value) { return cast(value, DType::kFloat64); }

}  // namespace

Roots find_roots(const stitch::detail::Equation& equation, const Bounds& bounds, const Value& grid,
                 const Value& ranks) {
  const auto aligned = [&](const Value& end) {
    return end.empty() ? end
                       : stitch::detail::with_axes(stop_gradient(end), equation.list_axes + 1);
  };
  const Value lower = aligned(bounds.lower);
  const Value upper = aligned(bounds.upper);
  const bool is_finite = !lower.empty() && !upper.empty();
  const auto position = [&](const Value& unit) {
    if (is_finite) return lower + unit * (upper - lower);
    if (!lower.empty()) return lower + sinh(kReach * unit);
    return upper.empty() ? sinh(kReach * (2.0 * unit - 1.0)) : upper + sinh(kReach * (unit - 1.0));
  };
  const auto residual = [&](const Value& x) {
    if (!equation.is_extremum) return equation.residual(x, 1);
    const Value step = kDifferenceStep * (is_finite ? upper - lower : 1.0 + abs(x));
    return equation.residual(x + step, 1) - equation.residual(x - step, 1);
  };

  const Value on_grid = stop_gradient(residual(position(grid)));
  const Value left = slice(on_grid, 0, -1, -1);
  const Value right = slice(on_grid, 1, kEnd, -1);
  const Value changes = as_number((left < 0.0 && right >= 0.0) || (left >= 0.0 && right < 0.0));
  const Value cell_count = as_number(size(grid)) - 1.0;
  const Value cell =
      sum(as_number(expand_dims(cumsum(changes, -1), -2) <= expand_dims(ranks, -1)), -1);

  Value step = reciprocal(cell_count);
  Value start = cell / cell_count;
  const Value starts_negative = residual(position(start)) < 0.0;
  for (int i = 0; i < kBisections; ++i) {
    step = 0.5 * step;
    const Value middle = start + step;
    start = select((residual(position(middle)) < 0.0) == starts_negative, middle, start);
  }
  const Value before = stop_gradient(position(start));
  const Value width = stop_gradient(position(start + step)) - before;
  const Value run = stop_gradient(width / (residual(before + width) - residual(before)));
  Value root = before;
  for (int i = 0; i < kChordSteps; ++i) root = root - residual(root) * run;
  // The chord leads astray where the sign changes with a jump.
  root = select(abs(root - before) <= 2.0 * width, root, before);

  const auto has_rows = [](const Value& end) { return !end.empty() && !end.shape().is_scalar(); };
  return {{.place = select(cell < cell_count, root, std::nan("")),
           .list_axes = equation.list_axes + 1,
           .feature = equation.feature,
           .is_conditional = equation.is_conditional || has_rows(lower) || has_rows(upper)},
          max(sum(changes, -1))};
}

}  // namespace stitch::fit
