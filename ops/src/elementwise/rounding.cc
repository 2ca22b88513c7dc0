#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>

#include <cmath>

#include "ops/src/elementwise/elementwise.h"

namespace stitch {
namespace detail {
namespace {

template <class T>
struct Division {
  T quotient;
  T remainder;
};

template <class T>
Division<T> divide_towards_zero(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    // The processor traps on a divisor of 0, and on the lowest integer over -1.
    if (b == 0) return {0, 0};
    if (b == -1) return {static_cast<T>(-static_cast<std::uint64_t>(a)), 0};
    return {a / b, a % b};
  } else {
    const T rest = std::fmod(a, b);
    return {b == 0 ? a / b : std::round((a - rest) / b), rest == 0 ? std::copysign(T(0), b) : rest};
  }
}

template <class T>
Division<T> divide_downwards(T a, T b) {
  const auto [quotient, rest] = divide_towards_zero(a, b);
  const bool is_rounded_up = (rest < 0 && b > 0) || (rest > 0 && b < 0);
  return is_rounded_up ? Division<T>{quotient - 1, rest + b} : Division<T>{quotient, rest};
}

// A remainder is a - n b for a whole n.
Partial remainder_partial(const Operation& op, int operand) {
  if (operand == 0) return {};
  return minus_times(round((op.input(0) - op.output) / op.input(1)));
}

const Primitive kFloor(elementwise("floor", cheap_floating([](auto x) { return std::floor(x); })));
const Primitive kCeil(elementwise("ceil", cheap_floating([](auto x) { return std::ceil(x); })));
const Primitive kTrunc(elementwise("trunc", cheap_floating([](auto x) { return std::trunc(x); })));
const Primitive kRound(elementwise("round", cheap_floating([](auto x) { return std::round(x); })));
const Primitive kRint(elementwise("rint", cheap_floating([](auto x) { return std::rint(x); })));

const Primitive kFmod(elementwise("fmod", floating([](auto a, auto b) { return std::fmod(a, b); }),
                                  remainder_partial));

const Primitive kFloorDivide(elementwise("floor_divide", numeric([](auto a, auto b) {
                                           return divide_downwards(a, b).quotient;
                                         })));

const Primitive kRemainder(elementwise("remainder", numeric([](auto a, auto b) {
                                         return divide_downwards(a, b).remainder;
                                       }),
                                       remainder_partial));

const Primitive kCopysign(differentiable_in(
    1, elementwise("copysign", cheap_floating([](auto a, auto b) { return std::copysign(a, b); }),
                   [](const Operation& op, int) {
                     return times(sign(op.input(0)) * sign(op.output));
                   })));

}  // namespace
}  // namespace detail

using namespace detail;

Value floor(const Operand& x) { return apply_unary(kFloor, x); }
Value ceil(const Operand& x) { return apply_unary(kCeil, x); }
Value trunc(const Operand& x) { return apply_unary(kTrunc, x); }
Value round(const Operand& x) { return apply_unary(kRound, x); }
Value rint(const Operand& x) { return apply_unary(kRint, x); }
Value fmod(const Operand& a, const Operand& b) { return apply_binary(kFmod, a, b); }
Value floor_divide(const Operand& a, const Operand& b) { return apply_binary(kFloorDivide, a, b); }
Value remainder(const Operand& a, const Operand& b) { return apply_binary(kRemainder, a, b); }
Value copysign(const Operand& magnitude, const Operand& sign) {
  return apply_binary(kCopysign, magnitude, sign);
}

}  // namespace stitch
