#pragma once

#include <stitch/graph/value.h>

#include <array>

// Interpolation of a smooth function from equally spaced values, by the quintic through the nearest
// six.

namespace stitch::fit {

/// A table holds this many values before its first position and after its last.
inline constexpr int kTableMargin = 3;

/// For a point at `fraction` of the way from one entry to the next, the weights of the entries from
/// two before the first to two after the second.
template <class Number>
std::array<Number, 6> interpolation_weights(const Number& fraction) {
  const Number outer = (fraction + 2.0) * (fraction - 3.0);
  const Number middle = (fraction + 1.0) * (fraction - 2.0);
  const Number inner = fraction * (fraction - 1.0);
  return {middle * inner * (fraction - 3.0) * (-1.0 / 120),
          outer * inner * (fraction - 2.0) * (1.0 / 24),
          outer * middle * (fraction - 1.0) * (-1.0 / 12),
          outer * middle * fraction * (1.0 / 12),
          outer * inner * (fraction + 1.0) * (-1.0 / 24),
          middle * inner * (fraction + 2.0) * (1.0 / 120)};
}

/// The function at `position`, counted in steps from entry kTableMargin and held within the table.
Value interpolate(const Value& table, const Value& position);

}  // namespace stitch::fit
