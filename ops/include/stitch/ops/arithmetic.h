#pragma once

#include <stitch/graph/value.h>

// Element-wise ops broadcast as in NumPy, except that a dynamic size never broadcasts from 1.
// Operands have one element type; a plain number takes that of the others. Shapes that do not fit
// throw ShapeError, types TypeError, and values of two graphs GraphError.

namespace stitch {

STITCH_API Value operator+(const Operand& a, const Operand& b);
STITCH_API Value operator-(const Operand& a, const Operand& b);
STITCH_API Value operator*(const Operand& a, const Operand& b);
/// For floating-point operands.
STITCH_API Value operator/(const Operand& a, const Operand& b);
STITCH_API Value operator-(const Operand& x);

/// These point the handle `a` to a new node. No node ever changes.
STITCH_API Value& operator+=(Value& a, const Operand& b);
STITCH_API Value& operator-=(Value& a, const Operand& b);
STITCH_API Value& operator*=(Value& a, const Operand& b);
STITCH_API Value& operator/=(Value& a, const Operand& b);

/// As Python's `//` and `%`: the quotient is rounded down, and the remainder has the sign of `b`.
/// For int64 operands a divisor of 0 gives 0.
STITCH_API Value floor_divide(const Operand& a, const Operand& b);
STITCH_API Value remainder(const Operand& a, const Operand& b);

STITCH_API Value square(const Operand& x);
STITCH_API Value reciprocal(const Operand& x);
/// The derivative at 0 is 0.
STITCH_API Value abs(const Operand& x);
/// -1, 0 or 1; NaN for NaN.
STITCH_API Value sign(const Operand& x);
/// NaN if either is. At a tie the derivative is that of `a`.
STITCH_API Value maximum(const Operand& a, const Operand& b);
STITCH_API Value minimum(const Operand& a, const Operand& b);
STITCH_API Value clip(const Operand& x, const Operand& low, const Operand& high);

/// To int64 it rounds towards zero, saturates, and turns NaN into 0. To bool it tests for non-zero.
STITCH_API Value cast(const Operand& x, DType dtype);
/// `x`, as a constant for every derivative.
STITCH_API Value stop_gradient(const Operand& x);

}  // namespace stitch
