#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

// Each form keeps its digits, and those of its derivative, on one side of the split.
Value one_minus_square(const Value& x) {
  return select(abs(x) < 0.5, 1 - square(x), (1 - x) * (1 + x));
}

// 1 - tanh^2 cancels in the tails.
Value tanh_partial(const Value& result, const Value& x) {
  const Value distance = abs(x);
  const Value small = exp(-2 * distance);
  return select(distance < 1, 1 - square(result), 4 * small / square(1 + small));
}

Partial direction_partial(int operand, const Value& result, const Value& a, const Value& b) {
  const Value other = same_op(result, {b, a});
  const Value turn = other / hypot(a, b);
  return operand == 0 ? times(other * turn) : minus_times(result * turn);
}

Partial atan2_partial(int operand, const Value& y, const Value& x) {
  const Value inverse = reciprocal(hypot(y, x));
  return operand == 0 ? times(x * inverse * inverse) : minus_times(y * inverse * inverse);
}

}  // namespace

STITCH_OP(kSin, sin, (x), "The sine.", std::sin(x), cos(x), .cost = Cost::kQuick,
          .native = Native::kSin, .site = Site::kNowhere);

STITCH_OP(kCos, cos, (x), "The cosine.", std::cos(x), minus_times(sin(x)), .cost = Cost::kQuick,
          .native = Native::kCos, .site = Site::kNowhere);

STITCH_OP(kTan, tan, (x), "The tangent.", std::tan(x), 1 + square(result));

STITCH_OP(kAsin, asin, (x), "The inverse sine.", std::asin(x),
          reciprocal(sqrt(one_minus_square(x))), .site = Site::kUnit, .inverse = sin);

STITCH_OP(kAcos, acos, (x), "The inverse cosine.", std::acos(x),
          minus_times(reciprocal(sqrt(one_minus_square(x)))), .site = Site::kUnit, .inverse = cos,
          .root = 1);

STITCH_OP(kAtan, atan, (x), "The inverse tangent.", std::atan(x), reciprocal(1 + square(x)),
          .inverse = tan);

STITCH_OP(kAtan2, atan2, (y, x), "The angle of the point (x, y).", std::atan2(y, x),
          atan2_partial(operand, y, x), .site = Site::kZero);

// As a quotient of two ops, its derivative in a would cancel where a is much larger than b.
STITCH_PRIMITIVE(kDirection, "direction", (a, b), a / std::hypot(a, b),
                 direction_partial(operand, result, a, b));

STITCH_OP(kHypot, hypot, (x, y), "sqrt(x**2 + y**2), without overflow.", std::hypot(x, y),
          operand == 0 ? apply_op(kDirection, {x, y}) : apply_op(kDirection, {y, x}),
          .site = Site::kLength);

STITCH_OP(kSinh, sinh, (x), "The hyperbolic sine.", std::sinh(x), cosh(x), .inverse = asinh,
          .grows_exponentially = true);

STITCH_OP(kCosh, cosh, (x), "The hyperbolic cosine.", std::cosh(x), sinh(x),
          .grows_exponentially = true);

STITCH_OP(kTanh, tanh, (x), "The hyperbolic tangent.", std::tanh(x), tanh_partial(result, x),
          .cost = Cost::kQuick, .native = Native::kTanh, .inverse = atanh);

STITCH_OP(kAsinh, asinh, (x), "The inverse hyperbolic sine.", std::asinh(x),
          reciprocal(hypot(x, 1)), .inverse = sinh);

STITCH_OP(kAcosh, acosh, (x), "The inverse hyperbolic cosine.", std::acosh(x),
          reciprocal(sqrt(x - 1) * sqrt(x + 1)), .site = Site::kUnit);

STITCH_OP(kAtanh, atanh, (x), "The inverse hyperbolic tangent.", std::atanh(x),
          reciprocal(one_minus_square(x)), .site = Site::kUnit, .inverse = tanh);

}  // namespace stitch
