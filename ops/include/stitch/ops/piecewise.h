#pragma once

#include <stitch/graph/value.h>

// Polynomials on cells, for a function that is tabulated once and read at many points. A position
// counts cells: its whole part names one, and the rest says how far into it the point lies.

namespace stitch::detail {

/// The number of coefficients of each polynomial.
inline constexpr int kPiecewiseTerms = 8;

/// The position of each `x`, if each interval between ascending `knots` has `cells` equal cells. It
/// lies in an interval that has a length, also for an `x` beyond the ends, and has no derivative.
STITCH_API Value locate(const Value& knots, const Value& x, int cells);

/// The polynomials at `position`. The vector `table` has the coefficients of each cell in turn, for
/// rising powers of the distance from its middle. A position below 0, or NaN, is in the first
/// cell, and one past the last makes the run throw RunError. Derivatives flow into `table` alone.
STITCH_API Value piecewise(const Value& table, const Value& position);
/// The same from gathers, which is several times slower. Derivatives flow into `position` too.
STITCH_API Value piecewise_by_gathers(const Value& table, const Value& position);

}  // namespace stitch::detail
