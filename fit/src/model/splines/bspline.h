#pragma once

#include <stitch/graph/value.h>

#include <vector>

namespace stitch::fit {

/// A B-spline whose end knots count as often as its degree allows, on nodes of a graph. The
/// coefficients may differ from event to event.
struct BSpline {
  /// They rise, and hold each end once.
  std::vector<double> knots;
  /// The degree is their number less that of the pieces.
  std::vector<Value> coefficients;

  /// It is level below the first knot, and from the last on.
  [[nodiscard]] Value operator()(const Value& x) const;
  /// These hold between the knots. The antiderivative starts at 0.
  [[nodiscard]] BSpline derivative() const;
  [[nodiscard]] BSpline antiderivative() const;
};

}  // namespace stitch::fit
