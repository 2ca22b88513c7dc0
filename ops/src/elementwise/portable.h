// Arithmetic on plain numbers, for the formulas of entries. CUDA kernels hold the text of this
// file, so it is C++17 and uses nothing of the standard library but the functions of <cmath>.

#ifndef STITCH_IN_CUDA
#pragma once

#include <cmath>
#include <cstdint>

#define STITCH_PORTABLE inline
#define STITCH_PORTABLE_NOT_INLINED inline

namespace stitch::detail::scalar {
using Index = std::int64_t;
using Bits = std::uint64_t;
}  // namespace stitch::detail::scalar
#endif

namespace stitch::detail::scalar {

template <class T>
STITCH_PORTABLE T absolute(T x) {
  return std::fabs(x);
}
STITCH_PORTABLE Index absolute(Index x) { return x < 0 ? Index(-Bits(x)) : x; }

template <class T>
STITCH_PORTABLE Index saturate(T x) {
  constexpr Index kHighest = 0x7fffffffffffffff;
  if (std::isnan(x)) return 0;
  if (x >= T(0x1p63)) return kHighest;
  return x <= T(-0x1p63) ? -kHighest - 1 : Index(x);
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

template <class T>
STITCH_PORTABLE Division<T> divide_towards_zero(T a, T b) {
  const T rest = std::fmod(a, b);
  return {b == 0 ? a / b : std::round((a - rest) / b), rest == 0 ? std::copysign(T(0), b) : rest};
}

// The processor traps on a divisor of 0, and on the lowest integer over -1.
STITCH_PORTABLE Division<Index> divide_towards_zero(Index a, Index b) {
  if (b == 0) return {0, 0};
  if (b == -1) return {Index(-Bits(a)), 0};
  return {a / b, a % b};
}

template <class T>
STITCH_PORTABLE Division<T> divide_downwards(T a, T b) {
  const Division<T> cut = divide_towards_zero(a, b);
  const bool is_rounded_up = (cut.remainder < 0 && b > 0) || (cut.remainder > 0 && b < 0);
  return is_rounded_up ? Division<T>{cut.quotient - 1, cut.remainder + b} : cut;
}

/// The highest order of a derivative. Orders are doubles, as kernels get them.
constexpr int kMaxOrder = 120;

STITCH_PORTABLE bool is_order(double order) {
  return order >= 0 && order <= kMaxOrder && static_cast<int>(order) == order;
}

}  // namespace stitch::detail::scalar
