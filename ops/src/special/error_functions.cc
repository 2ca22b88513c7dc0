#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/special/portable_special.h"
#include "ops/src/special/scalar.h"

// Where the formula for a derivative would cancel in a tail, the derivative is a primitive too.

namespace stitch {

using namespace detail;

namespace {

Value erf_derivative(const Value& x) { return 2 * special::kInverseRootPi * exp(-square(x)); }
Value log_ndtr_derivative(const Value& x);
Complex faddeeva_derivative(const Value& x, const Value& y, const Value& order);

// By the Cauchy-Riemann equations.
Partial faddeeva_partial(bool is_real, int operand, const Complex& next) {
  if (operand == 0) return times(is_real ? next.real : next.imag);
  return is_real ? minus_times(next.imag) : times(next.real);
}

}  // namespace

STITCH_OP(kErf, erf, (x), "The error function.", std::erf(x), erf_derivative(x),
          .native = Native::kErf, .inverse = erfinv);

STITCH_OP(kErfc, erfc, (x), "1 - erf(x), accurate in the tail.", std::erfc(x),
          minus_times(erf_derivative(x)), .native = Native::kErfc, .is_monotone = true);

STITCH_OP(kErfinv, erfinv, (x), "The inverse of `erf`.", scalar::erfinv(x),
          0.5 / special::kInverseRootPi * exp(square(result)), .cuda = "erfinv(double(x))");

STITCH_PRIMITIVE(kErfcx, "erfcx", (x, order), special::erfcx_derivative(x, order),
                 same_op(result, {x, order + 1}), .native = Native::kErfcx, .fixed_operands = 1);

STITCH_FUNCTION(erfcx, (x), "exp(x**2) * erfc(x).") {
  const CallSite site(x);
  return apply_to(kErfcx, require_floating("erfcx", x), 0);
}

STITCH_FUNCTION(ndtr, (x), "The standard normal distribution function.") {
  const CallSite site(x);
  return 0.5 * erfc(-special::kRootHalf * require_floating("ndtr", x));
}

STITCH_OP(kNdtri, ndtri, (probability), "The inverse of `ndtr`.", scalar::ndtri(probability),
          1 / special::kNormalPeak * exp(0.5 * square(result)),
          .cuda = "normcdfinv(double(probability))");

STITCH_OP(kLogNdtr, log_ndtr, (x), "log(ndtr(x)), accurate in both tails.",
          special::log_ndtr(double(x)), log_ndtr_derivative(x), .native = Native::kLogNdtr,
          .is_monotone = true);

STITCH_PRIMITIVE(kShortfall, "normal_shortfall", (x), special::normal_shortfall(x),
                 1 - result * log_ndtr_derivative(x), .native = Native::kShortfall);

STITCH_PRIMITIVE(kLogNdtrDerivative, "log_ndtr_slope", (x), special::log_ndtr_derivative(double(x)),
                 minus_times(result* apply_op(kShortfall, {x})),
                 .native = Native::kLogNdtrDerivative);

STITCH_PRIMITIVE(kFaddeevaReal, "faddeeva_real", (x, y, order), special::faddeeva(x, y, order).real,
                 faddeeva_partial(true, operand, faddeeva_derivative(x, y, order + 1)),
                 .cost = Cost::kVerySlow, .native = Native::kFaddeevaReal, .fixed_operands = 1);

STITCH_PRIMITIVE(kFaddeevaImag, "faddeeva_imag", (x, y, order), special::faddeeva(x, y, order).imag,
                 faddeeva_partial(false, operand, faddeeva_derivative(x, y, order + 1)),
                 .cost = Cost::kVerySlow, .native = Native::kFaddeevaImag, .fixed_operands = 1);

namespace {

Value log_ndtr_derivative(const Value& x) { return apply_op(kLogNdtrDerivative, {x}); }

Complex faddeeva_derivative(const Value& x, const Value& y, const Value& order) {
  return {apply_op(kFaddeevaReal, {x, y, order}), apply_op(kFaddeevaImag, {x, y, order})};
}

}  // namespace

Complex faddeeva(const ComplexOperand& z) {
  const CallSite site(z.where);
  return faddeeva_derivative(require_floating("faddeeva", z.real), z.imag, literal(z.real, 0));
}

}  // namespace stitch
