#pragma once

#include <stitch/ops/shapes.h>

#include <string_view>

// Matrices are the last two axes of floating-point values. Leading axes are a batch, and broadcast.
// Results have the same bits on any number of threads.

namespace stitch {

/// The matrix product, as in NumPy: a vector is a row on the left and a column on the right, and
/// the result lacks that axis. A `transpose` of an operand copies nothing.
STITCH_API Value matmul(const Operand& a, const Operand& b);

/// Sums of products in NumPy's notation, such as "ij,jk->ik", "ii" or "...i,...i->...". Operands
/// are contracted in pairs from the left. Throws ShapeError if `subscripts` do not fit them.
STITCH_API Value einsum(std::string_view subscripts, const ValueList& operands);

/// The lower triangular L with L L^T = `a`, of which only the lower triangle is read. All NaN
/// unless `a` is positive definite.
STITCH_API Value cholesky(const Operand& a);

/// The x with `matmul(a, x)` = `b`, by LU factorisation with pivoting. A `b` with one axis is a
/// vector. All NaN if `a` is singular.
STITCH_API Value solve(const Operand& a, const Operand& b);

enum class Triangle : std::uint8_t { kLower, kUpper };

/// As `solve`, for an `a` that is taken to be zero outside `triangle`.
STITCH_API Value triangular_solve(const Operand& a, const Operand& b,
                                  Triangle triangle = Triangle::kLower);

/// The logarithm of the determinant. NaN unless the determinant is positive.
STITCH_API Value logdet(const Operand& a);

/// The identity matrix.
STITCH_API Value eye(const Graph& graph, const Extent& size, DType dtype = DType::kFloat64,
                     std::source_location where = std::source_location::current());
/// The diagonals of square matrices of any type.
STITCH_API Value diagonal(const Operand& a);

// The following have NumPy's meanings, and take integers too.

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
