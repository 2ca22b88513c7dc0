#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include <cmath>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/special/scalar.h"

namespace stitch {
namespace detail {
namespace {

// Leaves room for derivatives below the kernel's limit.
constexpr int kMaxPolygammaOrder = 100;

// std::lgamma writes the sign to a global.
double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

const Primitive kLgamma(elementwise("lgamma", floating([](double x) { return log_gamma(x); }),
                                    [](const Operation& op, int) {
                                      return times(digamma(op.input(0)));
                                    }));

const Primitive kTgamma(elementwise("tgamma", floating([](double x) { return std::tgamma(x); }),
                                    [](const Operation& op, int) {
                                      return times(op.output * digamma(op.input(0)));
                                    }));

const Primitive kPolygamma(differentiable_in(
    1, elementwise("polygamma",
                   floating([](double x, double order) { return scalar::polygamma(x, order); }),
                   [](const Operation& op, int) {
                     return times(apply_op(*op.node().op, {op.input(0), op.input(1) + 1}));
                   })));

}  // namespace
}  // namespace detail

using namespace detail;

Value lgamma(const Operand& x) { return apply_unary(kLgamma, x); }
Value tgamma(const Operand& x) { return apply_unary(kTgamma, x); }
Value digamma(const Operand& x) { return polygamma(0, x); }

Value polygamma(int order, const Operand& x) {
  const CallSite site(x);
  if (order < 0 || order > kMaxPolygammaOrder) {
    throw GraphError(fmt::format("polygamma: the order is {}; give one from 0 to {}{}", order,
                                 kMaxPolygammaOrder, CallSite::suffix()));
  }
  return apply_binary(kPolygamma, require_floating("polygamma", x), order);
}

}  // namespace stitch
