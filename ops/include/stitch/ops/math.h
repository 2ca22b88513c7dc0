#pragma once

#include <stitch/graph/value.h>

// Element-wise functions of floating-point values. Those of <cmath> have the meaning that they have
// there. Outside its domain a function gives NaN.

namespace stitch {

STITCH_API Value exp(const Operand& x);
STITCH_API Value exp2(const Operand& x);
STITCH_API Value expm1(const Operand& x);
STITCH_API Value log(const Operand& x);
STITCH_API Value log2(const Operand& x);
STITCH_API Value log10(const Operand& x);
STITCH_API Value log1p(const Operand& x);
STITCH_API Value sqrt(const Operand& x);
STITCH_API Value cbrt(const Operand& x);
/// Derivatives at a base of 0 are the limits from above, where those are finite.
STITCH_API Value pow(const Operand& base, const Operand& exponent);

/// x log(y). Where `x` is 0 it is 0, as are its derivatives in `y`, even if `y` is 0.
STITCH_API Value xlogy(const Operand& x, const Operand& y);
/// log(exp(a) + exp(b)), without overflow or underflow.
STITCH_API Value logaddexp(const Operand& a, const Operand& b);
/// 1 / (1 + exp(-x)).
STITCH_API Value sigmoid(const Operand& x);
/// log(1 + exp(x)).
STITCH_API Value softplus(const Operand& x);

STITCH_API Value sin(const Operand& x);
STITCH_API Value cos(const Operand& x);
STITCH_API Value tan(const Operand& x);
STITCH_API Value asin(const Operand& x);
STITCH_API Value acos(const Operand& x);
STITCH_API Value atan(const Operand& x);
/// The derivatives of these two are NaN at the origin.
STITCH_API Value atan2(const Operand& y, const Operand& x);
STITCH_API Value hypot(const Operand& x, const Operand& y);

STITCH_API Value sinh(const Operand& x);
STITCH_API Value cosh(const Operand& x);
STITCH_API Value tanh(const Operand& x);
STITCH_API Value asinh(const Operand& x);
STITCH_API Value acosh(const Operand& x);
STITCH_API Value atanh(const Operand& x);

STITCH_API Value floor(const Operand& x);
STITCH_API Value ceil(const Operand& x);
STITCH_API Value trunc(const Operand& x);
/// Halves go away from zero.
STITCH_API Value round(const Operand& x);
/// Halves go to the even neighbour.
STITCH_API Value rint(const Operand& x);
/// Has the sign of `a`; `remainder` has that of `b`.
STITCH_API Value fmod(const Operand& a, const Operand& b);
STITCH_API Value copysign(const Operand& magnitude, const Operand& sign);

STITCH_API Value erf(const Operand& x);
STITCH_API Value erfc(const Operand& x);
/// log |tgamma(x)|.
STITCH_API Value lgamma(const Operand& x);
STITCH_API Value tgamma(const Operand& x);

}  // namespace stitch
