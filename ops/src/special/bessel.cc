#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/entry.h"
#include "ops/src/special/scalar.h"

namespace stitch {

using namespace detail;

STITCH_PRIMITIVE(kBesselI, "bessel_i", (x, order), scalar::bessel_i(x, order),
                 0.5 * same_op(result, {x, abs(order - 1)}) + 0.5 * same_op(result, {x, order + 1}),
                 .fixed_operands = 1, .is_cpu_only = true);

STITCH_PRIMITIVE(kScaledI, "bessel_ie", (x, order, derivatives),
                 scalar::scaled_bessel_i(x, order, derivatives),
                 same_op(result, {x, order, derivatives + 1}), .fixed_operands = 2,
                 .is_cpu_only = true);

STITCH_PRIMITIVE(kScaledK, "bessel_ke", (x, order, derivatives),
                 scalar::scaled_bessel_k(x, order, derivatives),
                 same_op(result,
                         {x, order, derivatives + (operand == 0 ? 1 : scalar::kOrderDerivative)}),
                 .fixed_operands = 1, .is_cpu_only = true);

namespace {

constexpr int kMaxBesselJOrder = 10000;

// The C library's time grows with the order. The limit leaves room for derivatives.
double whole_bessel_j(double x, double order) {
  return std::abs(order) <= 2 * kMaxBesselJOrder ? ::jn(static_cast<int>(order), x) : std::nan("");
}

Value scaled_i(const Value& x, int order) {
  return apply_op(kScaledI, {x, literal(x, order), literal(x, 0)});
}

}  // namespace

STITCH_PRIMITIVE(kBesselJ, "bessel_j", (x, order), whole_bessel_j(x, order),
                 0.5 * (same_op(result, {x, order - 1}) - same_op(result, {x, order + 1})),
                 .fixed_operands = 1, .is_cpu_only = true);

Value bessel_jn(int order, const Operand& x) {
  const CallSite site(x);
  if (order < -kMaxBesselJOrder || order > kMaxBesselJOrder) {
    reject<GraphError>("bessel_jn: the order is {0}; give one from -{1} to {1}", order,
                       kMaxBesselJOrder);
  }
  return apply_to(kBesselJ, require_floating("bessel_jn", x), order);
}

STITCH_FUNCTION(bessel_j0, (x), "The Bessel function of the first kind, of order 0.") {
  const CallSite site(x);
  return bessel_jn(0, require_floating("bessel_j0", x));
}

STITCH_FUNCTION(bessel_j1, (x), "The Bessel function of the first kind, of order 1.") {
  const CallSite site(x);
  return bessel_jn(1, require_floating("bessel_j1", x));
}

STITCH_FUNCTION(bessel_i0, (x), "The modified Bessel function of the first kind, of order 0.") {
  const CallSite site(x);
  return apply_to(kBesselI, require_floating("bessel_i0", x), 0);
}

STITCH_FUNCTION(bessel_i1, (x), "The modified Bessel function of the first kind, of order 1.") {
  const CallSite site(x);
  return apply_to(kBesselI, require_floating("bessel_i1", x), 1);
}

STITCH_FUNCTION(bessel_i0e, (x), "bessel_i0(x) * exp(-abs(x)).") {
  const CallSite site(x);
  return scaled_i(abs(require_floating("bessel_i0e", x)), 0);
}

// With abs and sign, the slope at 0 would be lost.
STITCH_FUNCTION(bessel_i1e, (x), "bessel_i1(x) * exp(-abs(x)).") {
  const CallSite site(x);
  const Value is_negative = require_floating("bessel_i1e", x) < 0;
  const Value size = scaled_i(select(is_negative, -x, x), 1);
  return select(is_negative, -size, size);
}

STITCH_FUNCTION(bessel_ke, (order, x), "bessel_k(order, x) * exp(x).") {
  const CallSite site(x);
  const auto [nu, point] = require_floating("bessel_ke", order, x);
  return apply_op(kScaledK, {point, nu, literal(point, 0)});
}

STITCH_FUNCTION(bessel_k, (order, x),
                "The modified Bessel function of the second kind, of any real order.") {
  const CallSite site(x);
  const auto [nu, point] = require_floating("bessel_k", order, x);
  return bessel_ke(nu, point) * exp(-point);
}

}  // namespace stitch
