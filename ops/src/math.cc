#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>

#include "ops/src/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

Rules undoing(const Primitive& inverse, Rules rules) {
  rules.elementwise.undoes = &inverse;
  return rules;
}

// The selects keep 0 * inf out of x^0 and 0^p at x = 0, where both derivatives are zero.
Partial pow_partial(const Operation& op, int operand) {
  const Value base = op.input(0);
  const Value exponent = op.input(1);
  if (operand == 1) return times(op.output * log(select(base == 0, 1, base)));
  return times(exponent * pow(select(exponent == 0 && base == 0, 1, base), exponent - 1));
}

Value erf_slope(const Value& x) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); }

const Primitive kExpm1(elementwise("expm1", floating([](auto x) { return std::expm1(x); }),
                                   [](const Operation& op, int) {
                                     return times(exp(op.input(0)));
                                   }));

// Far in a density's tail exp underflows, and log(exp(x)) computed as written would be -inf.
const Primitive kLog(undoing(kExp, elementwise("log", floating([](auto x) { return std::log(x); }),
                                               [](const Operation& op, int) {
                                                 return times(reciprocal(op.input(0)));
                                               })));

const Primitive kLog1p(elementwise("log1p", floating([](auto x) { return std::log1p(x); }),
                                   [](const Operation& op, int) {
                                     return times(reciprocal(1 + op.input(0)));
                                   }));

const Primitive kSqrt(elementwise("sqrt", floating([](auto x) { return std::sqrt(x); }),
                                  [](const Operation& op, int) {
                                    return times(0.5 * reciprocal(op.output));
                                  }));

const Primitive kSin(elementwise("sin", floating([](auto x) { return std::sin(x); }),
                                 [](const Operation& op, int) { return times(cos(op.input(0))); }));

const Primitive kCos(elementwise("cos", floating([](auto x) { return std::cos(x); }),
                                 [](const Operation& op, int) {
                                   return minus_times(sin(op.input(0)));
                                 }));

const Primitive kTanh(elementwise("tanh", floating([](auto x) { return std::tanh(x); }),
                                  [](const Operation& op, int) {
                                    return times(1 - square(op.output));
                                  }));

const Primitive kFloor(elementwise("floor", cheap_floating([](auto x) { return std::floor(x); })));
const Primitive kCeil(elementwise("ceil", cheap_floating([](auto x) { return std::ceil(x); })));

const Primitive kErf(elementwise("erf", floating([](auto x) { return std::erf(x); }),
                                 [](const Operation& op, int) {
                                   return times(erf_slope(op.input(0)));
                                 }));

const Primitive kErfc(elementwise("erfc", floating([](auto x) { return std::erfc(x); }),
                                  [](const Operation& op, int) {
                                    return minus_times(erf_slope(op.input(0)));
                                  }));

}  // namespace

const Primitive kExp(elementwise("exp", floating([](auto x) { return std::exp(x); }),
                                 [](const Operation& op, int) { return times(op.output); }));

const Primitive kPow(elementwise("pow", floating([](auto a, auto b) { return std::pow(a, b); }),
                                 pow_partial));

}  // namespace detail

using namespace detail;

Value exp(const Operand& x) { return apply_unary(kExp, x); }
Value expm1(const Operand& x) { return apply_unary(kExpm1, x); }
Value log(const Operand& x) { return apply_unary(kLog, x); }
Value log1p(const Operand& x) { return apply_unary(kLog1p, x); }
Value sqrt(const Operand& x) { return apply_unary(kSqrt, x); }
Value pow(const Operand& base, const Operand& exponent) {
  return apply_binary(kPow, base, exponent);
}
Value sin(const Operand& x) { return apply_unary(kSin, x); }
Value cos(const Operand& x) { return apply_unary(kCos, x); }
Value tanh(const Operand& x) { return apply_unary(kTanh, x); }
Value floor(const Operand& x) { return apply_unary(kFloor, x); }
Value ceil(const Operand& x) { return apply_unary(kCeil, x); }
Value erf(const Operand& x) { return apply_unary(kErf, x); }
Value erfc(const Operand& x) { return apply_unary(kErfc, x); }

}  // namespace stitch
