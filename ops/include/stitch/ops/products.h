#pragma once

#include <stitch/graph/value.h>

#include <cstdint>

// Products of vectors, and diagonals, with NumPy's meanings. They take integers too.

namespace stitch {

/// The matrix a[i] * b[j] of the flattened operands.
STITCH_API Value outer(const Operand& a, const Operand& b);

/// Sums products over the last axis of `a` and the second to last of `b`, or its only one. The
/// result has the other axes of `a`, and then those of `b`. With a scalar it is the plain product.
STITCH_API Value dot(const Operand& a, const Operand& b);

/// The cross product of vectors of 3 elements along the last axis. Leading axes broadcast.
STITCH_API Value cross(const Operand& a, const Operand& b);

/// For a vector, the square matrix with it on a diagonal; for a matrix, that diagonal. A positive
/// `offset` is above the main one.
STITCH_API Value diag(const Operand& x, std::int64_t offset = 0);

/// The sum of a diagonal of the last two axes, which need not be square.
STITCH_API Value trace(const Operand& a, std::int64_t offset = 0);

}  // namespace stitch
