#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

// Each form keeps its digits, and those of its derivative, on one side of the split.
Value one_minus_square(const Value& x) {
  return select(abs(x) < 0.5, 1 - square(x), (1 - x) * (1 + x));
}

// 1 - tanh^2 cancels in the tails.
Partial tanh_partial(const Operation& op, int /*operand*/) {
  const Value distance = abs(op.input(0));
  const Value small = exp(-2 * distance);
  return times(select(distance < 1, 1 - square(op.output), 4 * small / square(1 + small)));
}

Value direction(const Value& along, const Value& across);

// a / hypot(a, b). As a quotient, its derivative in a would cancel where a is much larger than b.
const Primitive kDirection(elementwise("direction", floating([](auto a, auto b) {
                                         return a / std::hypot(a, b);
                                       }),
                                       [](const Operation& op, int operand) {
                                         const Value other = direction(op.input(1), op.input(0));
                                         const Value turn = other / hypot(op.input(0), op.input(1));
                                         return operand == 0 ? times(other * turn)
                                                             : minus_times(op.output * turn);
                                       }));

Value direction(const Value& along, const Value& across) {
  return apply_op(kDirection, {along, across});
}

const Primitive kAtan2(elementwise("atan2",
                                   floating([](auto y, auto x) { return std::atan2(y, x); }),
                                   [](const Operation& op, int operand) {
                                     const Value inverse =
                                         reciprocal(hypot(op.input(0), op.input(1)));
                                     return Partial{
                                         .factor = op.input(1 - operand) * inverse * inverse,
                                         .is_negated = operand == 1};
                                   }));

const Primitive kSin(elementwise("sin", floating([](auto x) { return std::sin(x); }),
                                 [](const Operation& op, int) { return times(cos(op.input(0))); }));

const Primitive kTan(elementwise("tan", floating([](auto x) { return std::tan(x); }),
                                 [](const Operation& op, int) {
                                   return times(1 + square(op.output));
                                 }));

const Primitive kAsin(elementwise("asin", floating([](auto x) { return std::asin(x); }),
                                  [](const Operation& op, int) {
                                    return times(reciprocal(sqrt(one_minus_square(op.input(0)))));
                                  }));

const Primitive kAcos(elementwise("acos", floating([](auto x) { return std::acos(x); }),
                                  [](const Operation& op, int) {
                                    return minus_times(
                                        reciprocal(sqrt(one_minus_square(op.input(0)))));
                                  }));

const Primitive kAtan(elementwise("atan", floating([](auto x) { return std::atan(x); }),
                                  [](const Operation& op, int) {
                                    return times(reciprocal(1 + square(op.input(0))));
                                  }));

const Primitive kSinh(elementwise("sinh", floating([](auto x) { return std::sinh(x); }),
                                  [](const Operation& op, int) {
                                    return times(cosh(op.input(0)));
                                  }));

const Primitive kTanh(elementwise("tanh", floating([](auto x) { return std::tanh(x); }),
                                  tanh_partial));

const Primitive kAsinh(elementwise("asinh", floating([](auto x) { return std::asinh(x); }),
                                   [](const Operation& op, int) {
                                     return times(reciprocal(hypot(op.input(0), 1)));
                                   }));

const Primitive kAcosh(elementwise("acosh", floating([](auto x) { return std::acosh(x); }),
                                   [](const Operation& op, int) {
                                     return times(
                                         reciprocal(sqrt(op.input(0) - 1) * sqrt(op.input(0) + 1)));
                                   }));

const Primitive kAtanh(elementwise("atanh", floating([](auto x) { return std::atanh(x); }),
                                   [](const Operation& op, int) {
                                     return times(reciprocal(one_minus_square(op.input(0))));
                                   }));

}  // namespace

const Primitive kHypot(elementwise("hypot",
                                   floating([](auto a, auto b) { return std::hypot(a, b); }),
                                   [](const Operation& op, int operand) {
                                     return times(
                                         direction(op.input(operand), op.input(1 - operand)));
                                   }));

const Primitive kCos(elementwise("cos", floating([](auto x) { return std::cos(x); }),
                                 [](const Operation& op, int) {
                                   return minus_times(sin(op.input(0)));
                                 }));

const Primitive kCosh(elementwise("cosh", floating([](auto x) { return std::cosh(x); }),
                                  [](const Operation& op, int) {
                                    return times(sinh(op.input(0)));
                                  }));

}  // namespace detail

using namespace detail;

Value sin(const Operand& x) { return apply_unary(kSin, x); }
Value cos(const Operand& x) { return apply_unary(kCos, x); }
Value tan(const Operand& x) { return apply_unary(kTan, x); }
Value asin(const Operand& x) { return apply_unary(kAsin, x); }
Value acos(const Operand& x) { return apply_unary(kAcos, x); }
Value atan(const Operand& x) { return apply_unary(kAtan, x); }
Value sinh(const Operand& x) { return apply_unary(kSinh, x); }
Value cosh(const Operand& x) { return apply_unary(kCosh, x); }
Value tanh(const Operand& x) { return apply_unary(kTanh, x); }
Value asinh(const Operand& x) { return apply_unary(kAsinh, x); }
Value acosh(const Operand& x) { return apply_unary(kAcosh, x); }
Value atanh(const Operand& x) { return apply_unary(kAtanh, x); }
Value atan2(const Operand& y, const Operand& x) { return apply_binary(kAtan2, y, x); }
Value hypot(const Operand& x, const Operand& y) { return apply_binary(kHypot, x, y); }

}  // namespace stitch
