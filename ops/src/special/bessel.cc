#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/special/scalar.h"

// The operands are those of the scalar functions: x, the order, and a count of derivatives.

namespace stitch {
namespace detail {
namespace {

Partial bessel_i_partial(const Operation& op, int /*operand*/) {
  const auto of_order = [&](const Value& order) {
    return apply_op(*op.node().op, {op.input(0), order});
  };
  return times(0.5 * of_order(abs(op.input(1) - 1)) + 0.5 * of_order(op.input(1) + 1));
}

Partial scaled_partial(const Operation& op, int operand) {
  const Value derivatives = op.input(2) + (operand == 0 ? 1 : scalar::kOrderDerivative);
  return times(apply_op(*op.node().op, {op.input(0), op.input(1), derivatives}));
}

const Primitive kBesselI(differentiable_in(1, elementwise("bessel_i",
                                                          floating([](double x, double order) {
                                                            return scalar::bessel_i(x, order);
                                                          }),
                                                          bessel_i_partial)));

const Primitive kScaledI(differentiable_in(
    1, elementwise("bessel_ie", floating([](double x, double order, double derivatives) {
                     return scalar::scaled_bessel_i(x, order, derivatives);
                   }),
                   scaled_partial)));

const Primitive kScaledK(differentiable_in(
    2, elementwise("bessel_ke", floating([](double x, double order, double derivatives) {
                     return scalar::scaled_bessel_k(x, order, derivatives);
                   }),
                   scaled_partial)));

Value scaled_i(const Value& x, int order) {
  return apply_op(kScaledI, {x, literal(x, order), literal(x, 0)});
}

}  // namespace
}  // namespace detail

using namespace detail;

Value bessel_i0(const Operand& x) {
  const CallSite site(x);
  return apply_binary(kBesselI, require_floating("bessel_i0", x), 0);
}

Value bessel_i1(const Operand& x) {
  const CallSite site(x);
  return apply_binary(kBesselI, require_floating("bessel_i1", x), 1);
}

Value bessel_i0e(const Operand& x) {
  const CallSite site(x);
  return scaled_i(abs(require_floating("bessel_i0e", x)), 0);
}

// With abs and sign, the slope at 0 would be lost.
Value bessel_i1e(const Operand& x) {
  const CallSite site(x);
  const Value is_negative = require_floating("bessel_i1e", x) < 0;
  const Value size = scaled_i(select(is_negative, -x, x), 1);
  return select(is_negative, -size, size);
}

Value bessel_ke(const Operand& order, const Operand& x) {
  const CallSite site(x);
  const auto [nu, point] = require_floating("bessel_ke", order, x);
  return apply_op(kScaledK, {point, nu, literal(point, 0)});
}

Value bessel_k(const Operand& order, const Operand& x) {
  const CallSite site(x);
  const auto [nu, point] = require_floating("bessel_k", order, x);
  return bessel_ke(nu, point) * exp(-point);
}

}  // namespace stitch
