#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <cmath>
#include <limits>

#include "graph/src/arrays/array_access.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

// Integers wrap around, as they do in machine code.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(x);
  } else {
    return x;
  }
}

template <class T>
T absolute(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? T(-wrapping(x)) : x;
  } else {
    return std::abs(x);
  }
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<To, std::int64_t> && std::is_floating_point_v<From>) {
    if (std::isnan(x)) return 0;
    if (x >= From(0x1p63)) return std::numeric_limits<To>::max();
    if (x <= From(-0x1p63)) return std::numeric_limits<To>::min();
  }
  return static_cast<To>(x);
}

template <class From, class To>
void cast_lanes(std::size_t count, const void* const* in, void* out) {
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<To*>(out)[i] = convert<To>(static_cast<const From*>(in[0])[i]);
  }
}

LaneKernel cast_kernel(DType operand, DType result) {
  return dispatch(operand, [&]<class From>(From) {
    return dispatch(result, []<class To>(To) -> LaneKernel { return cast_lanes<From, To>; });
  });
}

Type infer_cast(const Application& op) {
  const std::int64_t dtype = op.integer(0);
  if (dtype < 0 || dtype > static_cast<int>(DType::kBool)) op.fail_type("there is no such type");
  return {static_cast<DType>(dtype), broadcast_shape(op)};
}

Partial unit_partial(const Operation& /*op*/, int /*operand*/) { return {}; }

// Quotients go through one reciprocal, which all derivatives of all orders then share.
Partial divide_partial(const Operation& op, int operand) {
  const Value inverse = reciprocal(op.input(1));
  return operand == 0 ? times(inverse) : minus_times(op.output * inverse);
}

// Like a select, so that the operand which lost cannot add a NaN. The result cannot tell which won:
// one that is fed with `reuse` may differ from both in its last bit.
template <bool kIsMaximum>
Partial extremum_partial(const Operation& op, int operand) {
  const Value a = op.input(0);
  const Value b = op.input(1);
  return {.condition = (kIsMaximum ? a >= b : a <= b) || isnan(a), .when = operand == 0};
}

const Primitive kSign(elementwise("sign", numeric([]<class T>(T x) {
                                    if (x > 0) return T(1);
                                    return x < 0 ? T(-1) : x;
                                  })));

}  // namespace

const Primitive kAbs(elementwise("abs", numeric([](auto x) { return absolute(x); }),
                                 [](const Operation& op, int) {
                                   return times(sign(op.input(0)));
                                 }));

const Primitive kAdd(elementwise("add",
                                 numeric([](auto a, auto b) { return wrapping(a) + wrapping(b); }),
                                 unit_partial));

const Primitive kSubtract(
    elementwise("subtract", numeric([](auto a, auto b) { return wrapping(a) - wrapping(b); }),
                [](const Operation&, int operand) { return Partial{.is_negated = operand == 1}; }));

const Primitive kMultiply(
    elementwise("multiply", numeric([](auto a, auto b) { return wrapping(a) * wrapping(b); }),
                [](const Operation& op, int operand) { return times(op.input(1 - operand)); }));

const Primitive kDivide(elementwise("divide", floating([](auto a, auto b) { return a / b; }),
                                    divide_partial));

const Primitive kNegate(elementwise("negate", numeric([](auto x) { return -wrapping(x); }),
                                    [](const Operation&, int) { return minus_times({}); }));

const Primitive kReciprocal(elementwise("reciprocal", floating([](auto x) { return 1 / x; }),
                                        [](const Operation& op, int) {
                                          return minus_times(square(op.output));
                                        }));

const Primitive kMaximum(elementwise("maximum", numeric([](auto a, auto b) {
                                       return a >= b || std::isnan(a) ? a : b;
                                     }),
                                     extremum_partial<true>));

const Primitive kMinimum(elementwise("minimum", numeric([](auto a, auto b) {
                                       return a <= b || std::isnan(a) ? a : b;
                                     }),
                                     extremum_partial<false>));

const Primitive kCast(elementwise("cast", {.arity = 1, .kernel = cast_kernel}, unit_partial,
                                  infer_cast));

}  // namespace detail

using namespace detail;

Value operator+(const Operand& a, const Operand& b) { return apply_binary(kAdd, a, b); }
Value operator-(const Operand& a, const Operand& b) { return apply_binary(kSubtract, a, b); }
Value operator*(const Operand& a, const Operand& b) { return apply_binary(kMultiply, a, b); }
Value operator/(const Operand& a, const Operand& b) { return apply_binary(kDivide, a, b); }
Value operator-(const Operand& x) { return apply_unary(kNegate, x); }

Value& operator+=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) + b; }
Value& operator-=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) - b; }
Value& operator*=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) * b; }
Value& operator/=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) / b; }

Value square(const Operand& x) { return apply_binary(kMultiply, x, x); }
Value reciprocal(const Operand& x) { return apply_unary(kReciprocal, x); }
Value abs(const Operand& x) { return apply_unary(kAbs, x); }
Value sign(const Operand& x) { return apply_unary(kSign, x); }
Value maximum(const Operand& a, const Operand& b) { return apply_binary(kMaximum, a, b); }
Value minimum(const Operand& a, const Operand& b) { return apply_binary(kMinimum, a, b); }

Value clip(const Operand& x, const Operand& low, const Operand& high) {
  const CallSite site(x);
  return minimum(maximum(x, low), high);
}

Value cast(const Operand& x, DType dtype) {
  const CallSite site(x);
  return apply_op(kCast, {require_value("cast", x)}, with_ints({static_cast<int>(dtype)}));
}

Value stop_gradient(const Operand& x) { return apply_unary(kStopGradient, x); }

}  // namespace stitch
