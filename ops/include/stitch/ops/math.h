#pragma once

#include <stitch/graph/value.h>

// Element-wise functions of floating-point values, with the meaning that they have in <cmath>.

namespace stitch {

STITCH_API Value exp(const Operand& x);
STITCH_API Value expm1(const Operand& x);
STITCH_API Value log(const Operand& x);
STITCH_API Value log1p(const Operand& x);
STITCH_API Value sqrt(const Operand& x);
/// Derivatives at a base of 0 are the limits from above, where those are finite.
STITCH_API Value pow(const Operand& base, const Operand& exponent);
STITCH_API Value sin(const Operand& x);
STITCH_API Value cos(const Operand& x);
STITCH_API Value tanh(const Operand& x);
STITCH_API Value floor(const Operand& x);
STITCH_API Value ceil(const Operand& x);
STITCH_API Value erf(const Operand& x);
STITCH_API Value erfc(const Operand& x);

}  // namespace stitch
