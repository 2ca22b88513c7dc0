#pragma once

#include "ops/src/elementwise/portable.h"

// Special functions of plain numbers, for the CPU. They never throw, and any thread may call them.
// An order that is out of range gives NaN.

namespace stitch::detail::scalar {

double erfinv(double x);
double ndtri(double probability);
double polygamma(double x, double order);
/// For a whole order.
double bessel_i(double x, double order);

/// A derivative of exp(-x) I(x), for x >= 0 and order 0 or 1.
double scaled_bessel_i(double x, double order, double derivatives);

/// `derivatives` counts 1 for each derivative in x, and this for each in the order.
inline constexpr int kOrderDerivative = 128;
/// A derivative of exp(x) K(x).
double scaled_bessel_k(double x, double order, double derivatives);

}  // namespace stitch::detail::scalar
