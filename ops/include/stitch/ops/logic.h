#pragma once

#include <stitch/graph/value.h>

namespace stitch {

/// Element-wise comparisons, which give bool values.
STITCH_API Value operator<(const Operand& a, const Operand& b);
STITCH_API Value operator<=(const Operand& a, const Operand& b);
STITCH_API Value operator>(const Operand& a, const Operand& b);
STITCH_API Value operator>=(const Operand& a, const Operand& b);
STITCH_API Value operator==(const Operand& a, const Operand& b);
STITCH_API Value operator!=(const Operand& a, const Operand& b);
STITCH_API Value isnan(const Operand& x);
STITCH_API Value isinf(const Operand& x);
STITCH_API Value isfinite(const Operand& x);

/// Element-wise logic on bool values. Both sides are computed.
STITCH_API Value operator&&(const Operand& a, const Operand& b);
STITCH_API Value operator||(const Operand& a, const Operand& b);
STITCH_API Value operator!(const Operand& x);

/// Element by element, `if_true` where `condition` holds and `if_false` elsewhere.
///
/// The side not taken adds exactly zero to derivatives of every order, in both modes, even where it
/// is NaN.
STITCH_API Value select(const Operand& condition, const Operand& if_true, const Operand& if_false);

}  // namespace stitch
