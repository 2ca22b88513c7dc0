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

}  // namespace stitch
