#pragma once

#include <stitch/graph/value.h>

// Matrices are the last two axes of floating-point values, and leading axes are a batch. The
// results for a matrix with an element that is not finite are all NaN.
//
// Where eigenvalues or singular values repeat:
// - A function that treats them alike, such as a sum, has its right first derivatives.
// - One that tells equal values apart has none. Reverse mode gives NaN, and in forward mode they
//   share their derivative, as the ties of `max` do.
// - Their second derivatives, and all derivatives of their vectors, are NaN, also if they differ by
//   no more than rounding errors.

namespace stitch {

struct Eigensystem {
  Value values;   ///< [..., n], ascending.
  Value vectors;  ///< [..., n, n], orthonormal columns.
};

/// The eigenvalues and eigenvectors of a symmetric matrix, of which only the lower triangle is
/// read. In each vector, the first element with at least 0.9 of the largest magnitude is positive.
STITCH_API Eigensystem eigh(const Operand& a);
/// The eigenvalues alone, which takes less time.
STITCH_API Value eigvalsh(const Operand& a);

/// a = u diag(s) vt, for `a` of shape [..., m, n] and k = min(m, n).
struct SingularSystem {
  Value u;   ///< [..., m, k], orthonormal columns with the signs of `eigh`.
  Value s;   ///< [..., k], descending.
  Value vt;  ///< [..., k, n], orthonormal rows.
};

/// The thin singular value decomposition.
STITCH_API SingularSystem svd(const Operand& a);
/// The singular values alone, which takes less time.
STITCH_API Value svdvals(const Operand& a);

/// a = q r, for `a` of shape [..., m, n] and k = min(m, n).
struct QrFactors {
  Value q;  ///< [..., m, k], orthonormal columns.
  Value r;  ///< [..., k, n], upper triangular, with no negative element on its diagonal.
};

/// The thin QR decomposition. Derivatives are NaN unless the first k columns are independent.
STITCH_API QrFactors qr(const Operand& a);

/// The inverse. All NaN if `a` is singular. To apply it, `solve` is quicker and more accurate.
STITCH_API Value inv(const Operand& a);

/// The Moore-Penrose pseudoinverse. Singular values that rounding could explain count as zero:
/// those up to the largest times max(m, n) 2^-52, or for float32 times sqrt(min(m, n)) 2^-23.
/// Derivatives are those for changes that keep the rank.
STITCH_API Value pinv(const Operand& a);

/// The shortest x among those that minimise the length of `matmul(a, x)` - `b`, for an `a` of any
/// shape and rank, which is found as in `pinv`. A `b` with one axis is a vector, and leading axes
/// broadcast.
STITCH_API Value lstsq(const Operand& a, const Operand& b);

}  // namespace stitch
