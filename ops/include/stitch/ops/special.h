#pragma once

#include <stitch/graph/value.h>

// Element-wise special functions of floating-point values. Values and first and second derivatives
// keep their relative accuracy in the tails. Outside its domain a function gives NaN.

namespace stitch {

/// exp(x^2) erfc(x).
STITCH_API Value erfcx(const Operand& x);
STITCH_API Value erfinv(const Operand& x);
/// The standard normal distribution function, its logarithm and its inverse. The upper tail is
/// `ndtr(-x)`.
STITCH_API Value ndtr(const Operand& x);
STITCH_API Value log_ndtr(const Operand& x);
STITCH_API Value ndtri(const Operand& probability);

/// The derivative of `lgamma`. NaN at its poles.
STITCH_API Value digamma(const Operand& x);
/// A derivative of `digamma`. Throws GraphError unless `order` is in [0, 100].
STITCH_API Value polygamma(int order, const Operand& x);

/// Modified Bessel functions of the first kind, and the same times exp(-|x|).
STITCH_API Value bessel_i0(const Operand& x);
STITCH_API Value bessel_i1(const Operand& x);
STITCH_API Value bessel_i0e(const Operand& x);
STITCH_API Value bessel_i1e(const Operand& x);
/// The modified Bessel function of the second kind for x >= 0, and the same times exp(x). The order
/// is any real number, and has derivatives too.
STITCH_API Value bessel_k(const Operand& order, const Operand& x);
STITCH_API Value bessel_ke(const Operand& order, const Operand& x);

/// Bessel functions of the first kind. `bessel_jn` throws GraphError for an order beyond 10000 in
/// magnitude.
STITCH_API Value bessel_j0(const Operand& x);
STITCH_API Value bessel_j1(const Operand& x);
STITCH_API Value bessel_jn(int order, const Operand& x);

/// The regularised incomplete gamma function P(a, x) for a > 0 and x >= 0, and 1 - P(a, x).
STITCH_API Value gammainc(const Operand& a, const Operand& x);
STITCH_API Value gammaincc(const Operand& a, const Operand& x);
/// The regularised incomplete beta function for a, b > 0 and x in [0, 1].
///
/// These three have derivatives in all operands, but only up to the third in `a` and `b` together.
/// Asking for a higher one throws GraphError.
STITCH_API Value betainc(const Operand& a, const Operand& b, const Operand& x);

/// The Legendre polynomial. Throws GraphError unless `degree` is in [0, 10000].
STITCH_API Value legendre(int degree, const Operand& x);
/// The associated Legendre function for x in [-1, 1], with the Condon-Shortley phase (-1)^order, as
/// in SciPy and unlike <cmath>. `order` may be negative; beyond `degree` the function is zero.
STITCH_API Value assoc_legendre(int degree, int order, const Operand& x);

}  // namespace stitch
