#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <numbers>

#include "ops/src/elementwise/entry.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

// The selects keep 0 * inf out of x^0 and 0^p at x = 0, where both derivatives are zero.
Value pow_partial(int operand, const Value& power, const Value& base, const Value& exponent) {
  if (operand == 1) return power * log(select(base == 0, 1, base));
  return exponent * pow(select(exponent == 0 && base == 0, 1, base), exponent - 1);
}

Value power_of_ten(const Operand& x) { return exp(std::numbers::ln10 * x); }
Value cube(const Operand& x) { return x * square(x); }

// log(1 + exp(-|x|)) and the like start from this. Unlike abs, the select is right to every order
// at 0, provided that what follows takes the same side.
Value falling_exp(const Value& x) { return exp(select(x < 0, x, -x)); }

}  // namespace

STITCH_OP(kExp, exp, (x), "e to the power x.", std::exp(x), result, .cost = Cost::kQuick,
          .native = Native::kExp, .site = Site::kExponential, .inverse = log, .root = std::nullopt,
          .grows_exponentially = true);

STITCH_OP(kExp2, exp2, (x), "2 to the power x.", std::exp2(x), (std::numbers::ln2 * result),
          .site = Site::kExponential, .inverse = log2, .root = std::nullopt,
          .grows_exponentially = true);

STITCH_OP(kExpm1, expm1, (x), "exp(x) - 1, accurate near 0.", std::expm1(x), exp(x),
          .cost = Cost::kQuick, .native = Native::kExpm1, .site = Site::kExponential,
          .inverse = log1p, .grows_exponentially = true);

// Far in a density's tail exp underflows, and log(exp(x)) computed as written would be -inf.
STITCH_OP(kLog, log, (x), "The natural logarithm. log(exp(x)) is x, also where `exp` underflows.",
          std::log(x), reciprocal(x), .cost = Cost::kQuick, .native = Native::kLog,
          .site = Site::kRoot, .inverse = exp, .root = 1, .undoes = &kExp);

STITCH_OP(kLog2, log2, (x), "The logarithm to base 2.", std::log2(x),
          (std::numbers::log2e * reciprocal(x)), .site = Site::kRoot, .inverse = exp2, .root = 1);

STITCH_OP(kLog10, log10, (x), "The logarithm to base 10.", std::log10(x),
          (std::numbers::log10e * reciprocal(x)), .site = Site::kRoot, .inverse = power_of_ten,
          .root = 1);

STITCH_OP(kLog1p, log1p, (x), "log(1 + x), accurate near 0.", std::log1p(x), reciprocal(1 + x),
          .cost = Cost::kQuick, .native = Native::kLog1p, .site = Site::kExponential,
          .inverse = expm1);

STITCH_OP(kSqrt, sqrt, (x), "The square root.", std::sqrt(x), 0.5 * reciprocal(result),
          .cost = Cost::kQuick, .native = Native::kSqrt, .site = Site::kRoot, .inverse = square);

STITCH_OP(kCbrt, cbrt, (x), "The cube root.", std::cbrt(x), square(reciprocal(result)) / 3,
          .site = Site::kZero, .inverse = cube);

STITCH_OP(kPow, pow, (base, exponent),
          "base**exponent. Derivatives at a base of 0 are the limits from above.",
          std::pow(base, exponent), pow_partial(operand, result, base, exponent),
          .native = Native::kPow, .site = Site::kPower, .grows_exponentially = true);

STITCH_OP(kXlogy, xlogy, (x, y), "x * log(y). Where x is 0 it is 0, even if y is 0.",
          x == 0 && !std::isnan(y) ? T(0) : x * std::log(y), operand == 0 ? log(y) : xdivy(x, y),
          .site = Site::kRoot);

STITCH_PRIMITIVE(kXdivy, "xdivy", (x, y), x == 0 && !std::isnan(y) ? T(0) : x / y,
                 operand == 0 ? times(reciprocal(y)) : minus_times(xdivy(result, y)));

STITCH_FUNCTION(sigmoid, (x), "1 / (1 + exp(-x)), without overflow.") {
  const CallSite site(x);
  const Value small = falling_exp(require_floating("sigmoid", x));
  return select(x < 0, small, 1) / (1 + small);
}

STITCH_FUNCTION(softplus, (x), "log(1 + exp(x)), without overflow.") {
  const CallSite site(x);
  const Value small = falling_exp(require_floating("softplus", x));
  return select(x < 0, 0, x) + log1p(small);
}

STITCH_FUNCTION(logaddexp, (a, b), "log(exp(a) + exp(b)), without overflow.") {
  const CallSite site(a);
  const auto [first, second] = require_floating("logaddexp", a, b);
  const Value is_ascending = first < second;
  const Value larger = select(is_ascending, second, first);
  const Value smaller = select(is_ascending, first, second);
  // The difference of equal infinities would be NaN.
  return larger + log1p(exp(select(first == second && isinf(first), 0, smaller - larger)));
}

}  // namespace stitch
