#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include <cmath>
#include <numbers>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/special/scalar.h"

// Where the formula for a derivative would cancel in a tail, the derivative is a primitive too.

namespace stitch {
namespace detail {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

constexpr double kRootHalf = 0.5 * sqrt2;
constexpr double kNormalPeak = kRootHalf * inv_sqrtpi;

double log_normal_cdf(double x) {
  if (x > 0) return std::log1p(-0.5 * std::erfc(kRootHalf * x));
  return std::log(0.5 * scalar::erfcx(-kRootHalf * x)) - 0.5 * x * x;
}

double density_over_cdf(double x) {
  if (x > 0) return 2 * kNormalPeak * std::exp(-0.5 * x * x) / std::erfc(-kRootHalf * x);
  return 2 * kNormalPeak / scalar::erfcx(-kRootHalf * x);
}

// x + density_over_cdf(x): how far below x a standard normal is on average, given that it is below.
double mean_shortfall(double x) {
  if (x > -8) return x + density_over_cdf(x);
  // Laplace's continued fraction, which is exact to rounding at this depth.
  double tail = 0;
  for (int depth = 24; depth >= 1; --depth) tail = depth / (tail - x);
  return tail;
}

Value erf_slope(const Value& x) { return 2 * inv_sqrtpi * exp(-square(x)); }
Value log_ndtr_slope(const Value& x);

const Primitive kErf(elementwise("erf", floating([](auto x) { return std::erf(x); }),
                                 [](const Operation& op, int) {
                                   return times(erf_slope(op.input(0)));
                                 }));

const Primitive kErfc(elementwise("erfc", floating([](auto x) { return std::erfc(x); }),
                                  [](const Operation& op, int) {
                                    return minus_times(erf_slope(op.input(0)));
                                  }));

const Primitive kErfinv(elementwise("erfinv", floating([](double x) { return scalar::erfinv(x); }),
                                    [](const Operation& op, int) {
                                      return times(0.5 / inv_sqrtpi * exp(square(op.output)));
                                    }));

const Primitive kNdtri(elementwise("ndtri", floating([](double x) { return scalar::ndtri(x); }),
                                   [](const Operation& op, int) {
                                     return times(1 / kNormalPeak * exp(0.5 * square(op.output)));
                                   }));

const Primitive kLogNdtr(
    elementwise("log_ndtr", floating([](double x) { return log_normal_cdf(x); }),
                [](const Operation& op, int) { return times(log_ndtr_slope(op.input(0))); }));

const Primitive kShortfall(elementwise("normal_shortfall",
                                       floating([](double x) { return mean_shortfall(x); }),
                                       [](const Operation& op, int) {
                                         return times(1 - op.output * log_ndtr_slope(op.input(0)));
                                       }));

const Primitive kLogNdtrSlope(elementwise("log_ndtr_slope",
                                          floating([](double x) { return density_over_cdf(x); }),
                                          [](const Operation& op, int) {
                                            return minus_times(op.output *
                                                               apply_op(kShortfall, {op.input(0)}));
                                          }));

Value log_ndtr_slope(const Value& x) { return apply_op(kLogNdtrSlope, {x}); }

// The last operand of these three is the order of a derivative.
const Primitive kErfcx(differentiable_in(
    1,
    elementwise("erfcx", floating([](double x, double order) { return scalar::erfcx(x, order); }),
                [](const Operation& op, int) {
                  return times(apply_op(*op.node().op, {op.input(0), op.input(1) + 1}));
                })));

Complex faddeeva_derivative(const Value& x, const Value& y, const Value& order);

Complex next_derivative(const Operation& op) {
  return faddeeva_derivative(op.input(0), op.input(1), op.input(2) + 1);
}

const Primitive kFaddeevaReal(differentiable_in(
    2, elementwise("faddeeva_real", floating([](double x, double y, double order) {
                     return scalar::faddeeva(x, y, order).real;
                   }),
                   [](const Operation& op, int operand) {
                     const Complex slope = next_derivative(op);
                     return operand == 0 ? times(slope.real) : minus_times(slope.imag);
                   })));

const Primitive kFaddeevaImag(differentiable_in(
    2, elementwise("faddeeva_imag", floating([](double x, double y, double order) {
                     return scalar::faddeeva(x, y, order).imag;
                   }),
                   [](const Operation& op, int operand) {
                     const Complex slope = next_derivative(op);
                     return times(operand == 0 ? slope.imag : slope.real);
                   })));

Complex faddeeva_derivative(const Value& x, const Value& y, const Value& order) {
  return {apply_op(kFaddeevaReal, {x, y, order}), apply_op(kFaddeevaImag, {x, y, order})};
}

}  // namespace
}  // namespace detail

using namespace detail;

Value erf(const Operand& x) { return apply_unary(kErf, x); }
Value erfc(const Operand& x) { return apply_unary(kErfc, x); }
Value erfinv(const Operand& x) { return apply_unary(kErfinv, x); }
Value log_ndtr(const Operand& x) { return apply_unary(kLogNdtr, x); }
Value ndtri(const Operand& probability) { return apply_unary(kNdtri, probability); }

Value erfcx(const Operand& x) {
  const CallSite site(x);
  return apply_binary(kErfcx, require_floating("erfcx", x), 0);
}

Value ndtr(const Operand& x) {
  const CallSite site(x);
  return 0.5 * erfc(-kRootHalf * require_floating("ndtr", x));
}

Complex faddeeva(const ComplexOperand& z) {
  const CallSite site(z.where);
  return faddeeva_derivative(require_floating("faddeeva", z.real), z.imag, literal(z.real, 0));
}

}  // namespace stitch
