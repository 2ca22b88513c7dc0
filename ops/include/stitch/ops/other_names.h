#pragma once

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

// Where NumPy and <cmath> name a function differently, both names work.

namespace stitch {

inline Value power(const Operand& base, const Operand& exponent) { return pow(base, exponent); }
inline Value arcsin(const Operand& x) { return asin(x); }
inline Value arccos(const Operand& x) { return acos(x); }
inline Value arctan(const Operand& x) { return atan(x); }
inline Value arctan2(const Operand& y, const Operand& x) { return atan2(y, x); }
inline Value arcsinh(const Operand& x) { return asinh(x); }
inline Value arccosh(const Operand& x) { return acosh(x); }
inline Value arctanh(const Operand& x) { return atanh(x); }
inline Value fabs(const Operand& x) { return abs(x); }

/// Unlike `maximum` and `minimum`, these give the other operand if one is NaN.
STITCH_API Value fmax(const Operand& a, const Operand& b);
STITCH_API Value fmin(const Operand& a, const Operand& b);

}  // namespace stitch
