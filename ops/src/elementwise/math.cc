#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/elementwise/vanishing.h"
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

const Primitive kExp2(elementwise("exp2", floating([](auto x) { return std::exp2(x); }),
                                  [](const Operation& op, int) {
                                    return times(std::numbers::ln2 * op.output);
                                  }));

const Primitive kLog2(elementwise("log2", floating([](auto x) { return std::log2(x); }),
                                  [](const Operation& op, int) {
                                    return times(std::numbers::log2e * reciprocal(op.input(0)));
                                  }));

const Primitive kLog10(elementwise("log10", floating([](auto x) { return std::log10(x); }),
                                   [](const Operation& op, int) {
                                     return times(std::numbers::log10e * reciprocal(op.input(0)));
                                   }));

const Primitive kCbrt(elementwise("cbrt", floating([](auto x) { return std::cbrt(x); }),
                                  [](const Operation& op, int) {
                                    return times(square(reciprocal(op.output)) / 3);
                                  }));

// log(1 + exp(-|x|)) and the like start from this. Unlike abs, the select is right to every order
// at 0, provided that what follows takes the same side.
Value falling_exp(const Value& x) { return exp(select(x < 0, x, -x)); }

}  // namespace

const Primitive kSqrt(elementwise("sqrt", floating([](auto x) { return std::sqrt(x); }),
                                  [](const Operation& op, int) {
                                    return times(0.5 * reciprocal(op.output));
                                  }));

const Primitive kExp(elementwise("exp", floating([](auto x) { return std::exp(x); }),
                                 [](const Operation& op, int) { return times(op.output); }));

const Primitive kPow(elementwise("pow", floating([](auto a, auto b) { return std::pow(a, b); }),
                                 pow_partial));

const Primitive kXlogy(elementwise("xlogy", floating([]<class T>(T a, T b) {
                                     return a == 0 && !std::isnan(b) ? T(0) : a * std::log(b);
                                   }),
                                   [](const Operation& op, int operand) {
                                     return times(operand == 0 ? log(op.input(1))
                                                               : xdivy(op.input(0), op.input(1)));
                                   }));

const Primitive kXdivy(elementwise("xdivy", floating([]<class T>(T a, T b) {
                                     return a == 0 && !std::isnan(b) ? T(0) : a / b;
                                   }),
                                   [](const Operation& op, int operand) {
                                     return operand == 0
                                                ? times(reciprocal(op.input(1)))
                                                : minus_times(xdivy(op.output, op.input(1)));
                                   }));

Value xdivy(const Value& a, const Value& b) { return apply_op(kXdivy, {a, b}); }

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
Value exp2(const Operand& x) { return apply_unary(kExp2, x); }
Value log2(const Operand& x) { return apply_unary(kLog2, x); }
Value log10(const Operand& x) { return apply_unary(kLog10, x); }
Value cbrt(const Operand& x) { return apply_unary(kCbrt, x); }
Value xlogy(const Operand& x, const Operand& y) { return apply_binary(kXlogy, x, y); }

Value sigmoid(const Operand& x) {
  const CallSite site(x);
  const Value small = falling_exp(require_floating("sigmoid", x));
  return select(x < 0, small, 1) / (1 + small);
}

Value softplus(const Operand& x) {
  const CallSite site(x);
  const Value small = falling_exp(require_floating("softplus", x));
  return select(x < 0, 0, x) + log1p(small);
}

Value logaddexp(const Operand& a, const Operand& b) {
  const CallSite site(a);
  const auto [first, second] = require_floating("logaddexp", a, b);
  const Value is_ascending = first < second;
  const Value larger = select(is_ascending, second, first);
  const Value smaller = select(is_ascending, first, second);
  // The difference of equal infinities would be NaN.
  return larger + log1p(exp(select(first == second && isinf(first), 0, smaller - larger)));
}

}  // namespace stitch
