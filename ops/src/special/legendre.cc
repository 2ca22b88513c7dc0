#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/special.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/entry.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

constexpr int kMaxLegendreDegree = 10000;
// Up to here the recurrence is made of ops, which fuse into vector code and run on a GPU.
constexpr int kMaxUnrolledDegree = 16;

// The derivative of P of that `order`, which is at most `degree`. `one` is a number or a Value.
template <class T>
T legendre_derivative(int degree, int order, const T& x, const T& one) {
  double first = 1;
  for (int k = 1; k <= order; ++k) first *= 2 * k - 1;
  T previous = first * one;
  if (degree == order) return previous;
  T current = (2 * order + 1) * first * x;
  for (int l = order + 1; l < degree; ++l) {
    previous = std::exchange(
        current, ((2 * l + 1) * x * current - (l + order) * previous) / (l - order + 1));
  }
  return current;
}

double scalar_legendre(double x, double degree, double order) {
  if (std::isnan(degree + order) || degree < 0 || degree > kMaxLegendreDegree || order < 0)
    return std::nan("");
  if (order > degree) return 0;
  return legendre_derivative(static_cast<int>(degree), static_cast<int>(order), x, 1.0);
}

}  // namespace

STITCH_PRIMITIVE(kLegendre, "legendre", (x, degree, order), scalar_legendre(x, degree, order),
                 same_op(result, {x, degree, order + 1}), .site = Site::kNowhere,
                 .fixed_operands = 2, .is_cpu_only = true);

namespace {

void require_degree(std::string_view call, int degree) {
  if (degree < 0 || degree > kMaxLegendreDegree) {
    reject<GraphError>("{}: the degree is {}; give one from 0 to {}", call, degree,
                       kMaxLegendreDegree);
  }
}

Value differentiated_legendre(int degree, int order, const Value& x) {
  if (degree > kMaxUnrolledDegree) return apply_to(kLegendre, x, degree, order);
  return conform(legendre_derivative(degree, order, x, literal(x, 1)), x);
}

}  // namespace

Value legendre(int degree, const Operand& x) {
  const CallSite site(x);
  require_degree("legendre", degree);
  return differentiated_legendre(degree, 0, require_floating("legendre", x));
}

// (-1)^m (1 - x^2)^(m / 2) times the m-th derivative of P. For -m it is (-1)^m (l - m)! / (l + m)!
// times that.
Value assoc_legendre(int degree, int order, const Operand& x) {
  const CallSite site(x);
  require_degree("assoc_legendre", degree);
  const Value& given = require_floating("assoc_legendre", x);
  if (order > degree || order < -degree) return zeros_like(given);
  if (order == 0) return legendre(degree, given);

  // The factors leave the range of float32 long before their product does.
  const Value wide = cast(given, DType::kFloat64);
  const int count = std::abs(order);
  Value product =
      pow((1 - wide) * (1 + wide), 0.5 * count) * differentiated_legendre(degree, count, wide);
  if (order < 0) {
    // The ratio of factorials underflows sooner than the result, so its root is applied twice.
    double root = 1;
    for (int k = degree - count + 1; k <= degree + count; ++k) root /= std::sqrt(k);
    product = product * root * root;
  } else if (order % 2 == 1) {
    product = -product;
  }
  return cast(product, given.dtype());
}

}  // namespace stitch
