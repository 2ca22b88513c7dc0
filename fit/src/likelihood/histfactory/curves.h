#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <span>

namespace stitch::fit::hist {

/// A function of one parameter x, fixed by its values `low` and `high` at x = -1 and 1.
enum class Curve : std::uint8_t {
  // Shifts, which are 0 at x = 0.
  kBrokenLine,
  kParabola,
  kSmoothLine,
  // The smoothly joined exponentials, which are 1 at x = 0, and their logarithm.
  kSmoothExponential,
  kLogSmoothExponential,
};

struct CurveEnds {
  double low = 0;
  double high = 0;

  [[nodiscard]] double odd() const { return (high - low) / 2; }
  [[nodiscard]] double even() const { return (high + low) / 2; }
};

/// A shift is `odd() * x + even() * even_shape(x)`.
bool is_shift(Curve curve);
Value even_shape(Curve shift, const Value& x);
/// The even part of any curve at 1, beside its value at 0.
inline double even_part(Curve curve, CurveEnds ends) {
  return ends.even() - (is_shift(curve) ? 0 : 1);
}

/// The curve through `ends[i]` at `x[i]`, for each i.
Value evaluate(Curve curve, const Value& x, std::span<const CurveEnds> ends);

/// Whether the smooth exponential stays well above zero. Its polynomial can dip below if an end is
/// far from 1.
bool has_logarithm(CurveEnds ends);

}  // namespace stitch::fit::hist
