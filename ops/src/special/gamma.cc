#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/special/scalar.h"

namespace stitch {

using namespace detail;

namespace {

// Leaves room for derivatives below the kernel's limit.
constexpr int kMaxPolygammaOrder = 100;

// std::lgamma writes the sign to a global.
double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

}  // namespace

STITCH_OP(kLgamma, lgamma, (x), "log(abs(tgamma(x))).", log_gamma(x), digamma(x),
          .cuda = "lgamma(double(x))");

STITCH_OP(kTgamma, tgamma, (x), "The gamma function.", std::tgamma(double(x)),
          (result * digamma(x)));

STITCH_PRIMITIVE(kPolygamma, "polygamma", (x, order), scalar::polygamma(x, order),
                 same_op(result, {x, order + 1}), .fixed_operands = 1, .is_cpu_only = true);

STITCH_FUNCTION(digamma, (x), "The derivative of `lgamma`.") { return polygamma(0, x); }

Value polygamma(int order, const Operand& x) {
  const CallSite site(x);
  if (order < 0 || order > kMaxPolygammaOrder) {
    throw GraphError(fmt::format("polygamma: the order is {}; give one from 0 to {}{}", order,
                                 kMaxPolygammaOrder, CallSite::suffix()));
  }
  return apply_to(kPolygamma, require_floating("polygamma", x), order);
}

}  // namespace stitch
