#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/special.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/entry.h"
#include "ops/src/special/exp_derivatives.h"
#include "ops/src/special/scalar_incomplete.h"

// The incomplete gamma and beta functions. Each derivative in the shape parameters is a primitive,
// named by the parameters that it is taken in. Those in x follow from the density.

namespace stitch {

using namespace detail;

STITCH_PRIMITIVE(kGammaDensity, "gamma_density", (a, x), scalar::gamma_density(a, x),
                 (result * (operand == 0 ? log(x) - digamma(a) : (a - 1) / x - 1)),
                 .cost = Cost::kVerySlow, .is_cpu_only = true);

STITCH_PRIMITIVE(kBetaDensity, "beta_density", (a, b, x), scalar::beta_density(a, b, x),
                 (result * (operand == 0   ? log(x) + (digamma(a + b) - digamma(a))
                            : operand == 1 ? log1p(-x) + (digamma(a + b) - digamma(b))
                                           : (a - 1) / x - (b - 1) / (1 - x))),
                 .cost = Cost::kVerySlow, .is_cpu_only = true);

namespace {

Value shape_derivative(std::string_view function, int in_a, int in_b,
                       std::initializer_list<Value> operands) {
  if (in_a + in_b > scalar::kMaxShapeDerivatives) {
    reject<GraphError>("{} has derivatives in its shape parameters only up to order {}", function,
                       scalar::kMaxShapeDerivatives);
  }
  const std::string name =
      fmt::format("{}_{}{}", function, std::string(in_a, 'a'), std::string(in_b, 'b'));
  return apply_op(*Primitive::find(name), operands);
}

// What a power of a logarithm does to distance^(shape - 1), as the distance goes to zero.
Value limit_with_logarithm(const Value& shape) {
  return select(shape > 1, literal(shape, 0), std::nan(""));
}

// At an end of the range, `pow` gives the limits of a density and of its derivatives.
Value gamma_slope(int in_a, const Value& a, const Value& x) {
  Value inside = apply_op(kGammaDensity, {a, x});
  Value at_zero = pow(x, a - 1) * exp(-x - lgamma(a));
  if (in_a > 0) {
    inside *= relative_derivative(in_a, 0, [&](int i, int /*j*/) {
      return i == 1 ? log(x) - digamma(a) : -polygamma(i - 1, a);
    });
    at_zero *= limit_with_logarithm(a);
  }
  return select(x == 0 && a > 0, at_zero, select(x == HUGE_VAL && a > 0, 0, inside));
}

Value gamma_partial(int in_a, int operand, const Value& a, const Value& x) {
  return operand == 0 ? shape_derivative("gammainc", in_a + 1, 0, {a, x}) : gamma_slope(in_a, a, x);
}

Value beta_slope(int in_a, int in_b, const Value& a, const Value& b, const Value& x) {
  Value inside = apply_op(kBetaDensity, {a, b, x});
  // 1 / B(a, b) may overflow, but only where the density and its first derivatives vanish.
  const double largest_log = x.dtype() == DType::kFloat32 ? 80 : 700;
  Value at_end = pow(x, a - 1) * pow(1 - x, b - 1) *
                 exp(minimum(lgamma(a + b) - lgamma(a) - lgamma(b), largest_log));
  if (in_a + in_b > 0) {
    // The logarithm that diverges at an end is replaced by its effect.
    const auto factor = [&](const Value& log_x, const Value& log_rest) {
      return relative_derivative(in_a, in_b, [&](int i, int j) {
        Value term = polygamma(i + j - 1, a + b);
        if (i == 0 || j == 0) term -= polygamma(i + j - 1, i > 0 ? a : b);
        return i + j > 1 ? term : term + (i > 0 ? log_x : log_rest);
      });
    };
    inside *= factor(log(x), log1p(-x));
    at_end *= factor(select(x == 0, limit_with_logarithm(a), log(x)),
                     select(x == 1, limit_with_logarithm(b), log1p(-x)));
  }
  return select((x == 0 || x == 1) && a > 0 && b > 0, at_end, inside);
}

Value beta_partial(int in_a, int in_b, int operand, const Value& a, const Value& b,
                   const Value& x) {
  if (operand == 2) return beta_slope(in_a, in_b, a, b, x);
  return shape_derivative("betainc", in_a + 1 - operand, in_b + operand, {a, b, x});
}

}  // namespace

STITCH_OP(kGammainc, gammainc, (a, x), "The regularised lower incomplete gamma function P(a, x).",
          scalar::gammainc(a, x, 0), gamma_partial(0, operand, a, x), .cost = Cost::kVerySlow,
          .is_cpu_only = true);

STITCH_OP(kGammaincc, gammaincc, (a, x), "1 - gammainc(a, x), which keeps its digits for large x.",
          scalar::gammaincc(a, x), minus_times(gamma_partial(0, operand, a, x)),
          .cost = Cost::kVerySlow, .is_cpu_only = true);

STITCH_OP(kBetainc, betainc, (a, b, x), "The regularised incomplete beta function of x.",
          scalar::betainc(a, b, x, 0, 0), beta_partial(0, 0, operand, a, b, x),
          .cost = Cost::kVerySlow, .is_cpu_only = true);

#define STITCH_GAMMAINC_DERIVATIVE(letters, in_a)                                    \
  STITCH_PRIMITIVE(kGammaincDerivative##in_a, "gammainc_" letters, (a, x),           \
                   scalar::gammainc(a, x, in_a), gamma_partial(in_a, operand, a, x), \
                   .cost = Cost::kVerySlow, .is_cpu_only = true)

#define STITCH_BETAINC_DERIVATIVE(letters, in_a, in_b)                                  \
  STITCH_PRIMITIVE(kBetaincDerivative##in_a##in_b, "betainc_" letters, (a, b, x),       \
                   scalar::betainc(a, b, x, in_a, in_b),                                \
                   beta_partial(in_a, in_b, operand, a, b, x), .cost = Cost::kVerySlow, \
                   .is_cpu_only = true)

STITCH_GAMMAINC_DERIVATIVE("a", 1);
STITCH_GAMMAINC_DERIVATIVE("aa", 2);
STITCH_GAMMAINC_DERIVATIVE("aaa", 3);
STITCH_BETAINC_DERIVATIVE("a", 1, 0);
STITCH_BETAINC_DERIVATIVE("b", 0, 1);
STITCH_BETAINC_DERIVATIVE("aa", 2, 0);
STITCH_BETAINC_DERIVATIVE("ab", 1, 1);
STITCH_BETAINC_DERIVATIVE("bb", 0, 2);
STITCH_BETAINC_DERIVATIVE("aaa", 3, 0);
STITCH_BETAINC_DERIVATIVE("aab", 2, 1);
STITCH_BETAINC_DERIVATIVE("abb", 1, 2);
STITCH_BETAINC_DERIVATIVE("bbb", 0, 3);

}  // namespace stitch
