#include "fit/src/model/amplitudes/algebra.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit::algebra {

Quantity plus(const Quantity& a, const Quantity& b) {
  if (is_number(a) && is_number(b)) return a.value() + b.value();
  return is_number(a, 0) ? b : is_number(b, 0) ? a : a + b;
}

Quantity minus(const Quantity& a, const Quantity& b) {
  if (is_number(a) && is_number(b)) return a.value() - b.value();
  return is_number(b, 0) ? a : is_number(a, 0) ? -b : a - b;
}

Quantity times(const Quantity& a, const Quantity& b) {
  if (is_number(a, 0) || is_number(b, 0)) return 0.0;
  if (is_number(a) && is_number(b)) return a.value() * b.value();
  return is_number(a, 1) ? b : is_number(b, 1) ? a : a * b;
}

Quantity over(const Quantity& a, const Quantity& b) {
  if (is_number(b, 0)) return a / b;
  if (is_number(a) && is_number(b)) return a.value() / b.value();
  if (is_number(b)) return times(1 / b.value(), a);
  return is_number(a, 0) ? a : a / b;
}

Quantity squared(const Quantity& a) {
  if (is_number(a)) return a.value() * a.value();
  return derived({a}, [](const Value& x) { return square(x); });
}

Quantity power(const Quantity& base, int exponent) {
  if (exponent == 0) return 1.0;
  const Quantity even = squared(power(base, exponent / 2));
  return exponent % 2 == 0 ? even : times(even, base);
}

Quantity absolute(const Quantity& a) {
  if (is_number(a)) return std::abs(a.value());
  return derived({a}, [](const Value& x) { return abs(x); });
}

Quantity at_least(const Quantity& a, double lower) {
  if (is_number(a)) return std::max(a.value(), lower);
  return derived({a}, [lower](const Value& x) { return maximum(x, lower); });
}

Quantity clipped(const Quantity& a, double lower, double upper) {
  return derived({a}, [lower, upper](const Value& x) { return clip(x, lower, upper); });
}

Quantity root_or_zero(const Quantity& a) {
  if (is_number(a)) return std::sqrt(std::max(a.value(), 0.0));
  return derived({a}, [](const Value& x) { return select(x <= 0, 0, sqrt(x)); });
}

Quantity if_positive(const Quantity& sign, const Quantity& value, const Quantity& otherwise) {
  if (is_number(sign)) return sign.value() > 0 ? value : otherwise;
  return derived({sign, value, otherwise}, [](const Value& x, const Value& a, const Value& b) {
    return select(x <= 0, b, a);
  });
}

}  // namespace stitch::fit::algebra
