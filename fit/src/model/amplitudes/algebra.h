#pragma once

#include <stitch/fit/quantity.h>

// Real arithmetic that folds plain numbers and skips terms of 0 and factors of 1. A graph may not
// drop a product with 0, since the other factor could be NaN, and half of the products in complex
// arithmetic are such.

namespace stitch::fit::algebra {

Quantity plus(const Quantity& a, const Quantity& b);
Quantity minus(const Quantity& a, const Quantity& b);
Quantity times(const Quantity& a, const Quantity& b);
Quantity over(const Quantity& a, const Quantity& b);
/// The integrator looks for the peaks of a denominator at the zeros of its squares.
Quantity squared(const Quantity& a);
/// For an exponent of 0 or more.
Quantity power(const Quantity& base, int exponent);

Quantity absolute(const Quantity& a);
Quantity at_least(const Quantity& a, double lower);
Quantity clipped(const Quantity& a, double lower, double upper);
/// The square root where `a` is positive. Elsewhere it is 0, and so are its derivatives.
Quantity root_or_zero(const Quantity& a);
/// `value` where `sign` is positive, and else `otherwise`.
Quantity if_positive(const Quantity& sign, const Quantity& value, const Quantity& otherwise);

}  // namespace stitch::fit::algebra
