#include <stitch/ops/other_names.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/elementwise/portable.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

template <class From, class To>
void cast_lanes(std::size_t count, const void* const* in, void* out) {
  for (std::size_t i = 0; i < count; ++i) {
    const From x = static_cast<const From*>(in[0])[i];
    if constexpr (std::is_same_v<To, std::int64_t> && std::is_floating_point_v<From>) {
      static_cast<To*>(out)[i] = scalar::saturate(x);
    } else {
      static_cast<To*>(out)[i] = static_cast<To>(x);
    }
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

Partial cast_partial(const Operation& /*op*/, int /*operand*/) { return {}; }

// Quotients go through one reciprocal, which all derivatives of all orders then share.
Partial divide_partial(int operand, const Value& quotient, const Value& divisor) {
  const Value inverse = reciprocal(divisor);
  return operand == 0 ? times(inverse) : minus_times(quotient * inverse);
}

// Like a select, so that the operand which lost cannot add a NaN. The result cannot tell which won:
// one that is fed with `reuse` may differ from both in its last bit.
Partial extremum_partial(int operand, const Value& first_wins) {
  return {.condition = first_wins, .when = operand == 0};
}

Value ignoring_nan(const Primitive& extremum, const Operand& a, const Operand& b) {
  const CallSite site(a);
  const auto [x, y] = values_of(extremum.name, a, b);
  return apply_op(extremum, {select(isnan(x), y, x), select(isnan(y), x, y)});
}

}  // namespace

STITCH_PRIMITIVE(kAdd, "add", (a, b), Wrapping(a) + Wrapping(b), Partial{},
                 .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kAdd,
                 .site = Site::kNowhere);
STITCH_PRIMITIVE(kSubtract, "subtract", (a, b), Wrapping(a) - Wrapping(b),
                 Partial{.is_negated = operand == 1}, .takes = Takes::kNumbers,
                 .cost = Cost::kCheap, .native = Native::kSubtract, .site = Site::kNowhere);
STITCH_PRIMITIVE(kMultiply, "multiply", (a, b), Wrapping(a) * Wrapping(b), operand == 0 ? b : a,
                 .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kMultiply,
                 .site = Site::kNowhere);
STITCH_PRIMITIVE(kDivide, "divide", (a, b), a / b, divide_partial(operand, result, b),
                 .cost = Cost::kQuick, .native = Native::kDivide, .site = Site::kPole);
STITCH_PRIMITIVE(kNegate, "negate", (x), -Wrapping(x), minus_times({}), .takes = Takes::kNumbers,
                 .cost = Cost::kCheap, .native = Native::kNegate, .site = Site::kNowhere,
                 .inverse = stitch::operator-);

STITCH_FUNCTION_AS(add, operator+, (a, b), "a + b.") { return apply_to(kAdd, a, b); }
STITCH_FUNCTION_AS(subtract, operator-, (a, b), "a - b.") { return apply_to(kSubtract, a, b); }
STITCH_FUNCTION_AS(multiply, operator*, (a, b), "a * b.") { return apply_to(kMultiply, a, b); }
STITCH_FUNCTION_AS(divide, operator/, (a, b), "a / b, for floating-point operands.") {
  return apply_to(kDivide, a, b);
}
STITCH_FUNCTION_AS(negative, operator-, (x), "-x.") { return apply_to(kNegate, x); }

Value& operator+=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) + b; }
Value& operator-=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) - b; }
Value& operator*=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) * b; }
Value& operator/=(Value& a, const Operand& b) { return a = Operand(a, ValueAccess::where(b)) / b; }

STITCH_FUNCTION(square, (x), "x * x.") { return apply_to(kMultiply, x, x); }

STITCH_OP(kReciprocal, reciprocal, (x), "1 / x.", 1 / x, minus_times(square(result)),
          .cost = Cost::kQuick, .native = Native::kReciprocal, .site = Site::kPole,
          .inverse = reciprocal, .root = std::nullopt);

STITCH_OP(kAbs, abs, (x), "The absolute value. Its derivative at 0 is 0.", scalar::absolute(x),
          sign(x), .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kAbs,
          .site = Site::kBreak);

STITCH_OP(kSign, sign, (x), "-1, 0 or 1; NaN for NaN.", x > 0 ? T(1) : (x < 0 ? T(-1) : x),
          kStepwise, .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kSign,
          .site = Site::kBreak);

STITCH_OP(kMaximum, maximum, (a, b),
          "The larger; NaN if either is. At a tie the derivative is that of a.",
          a >= b || a != a ? a : b, extremum_partial(operand, a >= b || isnan(a)),
          .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kMaximum,
          .site = Site::kTie);

STITCH_OP(kMinimum, minimum, (a, b),
          "The smaller; NaN if either is. At a tie the derivative is that of a.",
          a <= b || a != a ? a : b, extremum_partial(operand, a <= b || isnan(a)),
          .takes = Takes::kNumbers, .cost = Cost::kCheap, .native = Native::kMinimum,
          .site = Site::kTie);

STITCH_FUNCTION(fmax, (a, b), "The larger, or the one that is not NaN.") {
  return ignoring_nan(kMaximum, a, b);
}
STITCH_FUNCTION(fmin, (a, b), "The smaller, or the one that is not NaN.") {
  return ignoring_nan(kMinimum, a, b);
}

STITCH_FUNCTION(clip, (x, low, high), "x, kept between the bounds; NaN if an operand is.") {
  const CallSite site(x);
  return minimum(maximum(x, low), high);
}

STITCH_FUNCTION(stop_gradient, (x), "x, as a constant for every derivative.") {
  return apply_to(kStopGradient, x);
}

const Primitive detail::kCast(elementwise("cast",
                                          {.cost = Cost::kCheap,
                                           .native = Native::kCast,
                                           .site = Site::kNowhere,
                                           .cuda = "x",
                                           .parameters = "x",
                                           .arity = 1,
                                           .kernel = cast_kernel,
                                           .partial = cast_partial},
                                          infer_cast));

Value cast(const Operand& x, DType dtype) {
  const CallSite site(x);
  return apply_op(kCast, {require_value("cast", x)}, with_ints({static_cast<int>(dtype)}));
}

}  // namespace stitch
