#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "fit/src/model/density_node.h"

namespace stitch::fit {

/// The nodes of a density's arguments after `x`.
struct Arguments {
  Stitcher& stitcher;
  const detail::DensityNode& density;
  std::vector<Value> values;

  template <std::size_t N>
  [[nodiscard]] std::array<Value, N> first() const {
    std::array<Value, N> result;
    std::copy_n(values.begin(), N, result.begin());
    return result;
  }
  [[nodiscard]] const Quantity& quantity(std::size_t index) const {
    return density.description.arguments[index + 1];
  }
};

/// The formulas of a density of one variable. Only `shape` is needed; without `integral` it is
/// normalised numerically.
struct Curve {
  std::function<Height(const Value& x, const Arguments&)> shape;
  std::function<Height(const Bounds&, const Arguments&)> integral;
  /// The logarithm of the integral over the whole line, if only that is known.
  std::function<Value(const Arguments&)> log_total;
  /// Takes the arguments after `x`.
  std::function<std::vector<ShapeHint>(const std::vector<Quantity>&)> hints;
  /// Whether `x` must be an observable with finite ends.
  bool needs_span = false;
  /// Whether the shape is linear in the arguments after `x`, and so can be negative.
  bool is_linear = false;
  /// If the shape ends with a step or a kink, the argument after `x` that says where.
  std::optional<std::size_t> edge;
};

/// For curves whose first two arguments are a centre and a width.
std::vector<ShapeHint> peak_hints(const std::vector<Quantity>& arguments);

/// The first of the arguments is `x`.
Density make_curve(DensityDescription description, Curve curve);

}  // namespace stitch::fit
