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

/// Its remainder is that of std::fmod, which takes a step for each bit of the quotient.
template <class T>
STITCH_PORTABLE Division<T> divide_towards_zero(T a, T b) {
  if (std::fabs(a) < std::fabs(b)) return {std::copysign(T(0), a) * std::copysign(T(1), b), a};
  // While the type holds every whole number up to the ratio, its whole part is right or, if it was
  // rounded up, 1 too large. Either leaves a rest that the type holds, so one multiply-add is
  // exact.
  const T limit = sizeof(T) == sizeof(float) ? T(0x1p23) : T(0x1p52);
  const T ratio = a / b;
  if (!(std::fabs(ratio) < limit)) {
    const T rest = std::fmod(a, b);
    return {b == 0 ? ratio : std::round((a - rest) / b), rest};
  }
  T whole = T(Index(std::fabs(ratio)));
  T rest = std::fma(-whole, std::fabs(b), std::fabs(a));
  if (rest < 0) {
    whole -= 1;
    rest += std::fabs(b);
  }
  return {std::copysign(whole, ratio), std::copysign(rest, a)};
}

// The processor traps on a divisor of 0, and on the lowest integer over -1.
STITCH_PORTABLE Division<Index> divide_towards_zero(Index a, Index b) {
  if (b == 0) return {0, 0};
  if (b == -1) return {Index(-Bits(a)), 0};
  // Many processors divide 32 bits several times faster than 64.
  if ((Bits(a) | Bits(b)) >> 32U == 0)
    return {Index(unsigned(a) / unsigned(b)), Index(unsigned(a) % unsigned(b))};
  return {a / b, a % b};
}

template <class T>
STITCH_PORTABLE T zero_signed_as(T b) {
  return std::copysign(T(0), b);
}
STITCH_PORTABLE Index zero_signed_as(Index /*b*/) { return 0; }

template <class T>
STITCH_PORTABLE Division<T> divide_downwards(T a, T b) {
  const Division<T> cut = divide_towards_zero(a, b);
  if (cut.remainder == 0) return {cut.quotient, zero_signed_as(b)};
  const bool is_rounded_up = (cut.remainder < 0 && b > 0) || (cut.remainder > 0 && b < 0);
  return is_rounded_up ? Division<T>{cut.quotient - 1, cut.remainder + b} : cut;
}

template <class T>
STITCH_PORTABLE T remainder_downwards(T a, T b) {
  return divide_downwards(a, b).remainder;
}
STITCH_PORTABLE Index remainder_downwards(Index a, Index b) {
  const bool is_power_of_two = b > 0 && (b & (b - 1)) == 0;
  return is_power_of_two ? a & (b - 1) : divide_downwards(a, b).remainder;
}

/// The highest order of a derivative. Orders are doubles, as kernels get them.
constexpr int kMaxOrder = 120;

STITCH_PORTABLE bool is_order(double order) {
  return order >= 0 && order <= kMaxOrder && static_cast<int>(order) == order;
}

}  // namespace stitch::detail::scalar
