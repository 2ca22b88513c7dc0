#pragma once

#include <stitch/ops/sparse.h>

// Derivatives as sparse matrices. The engine finds the pattern from the graph: it holds every entry
// that can be other than zero, and may hold a few more. Time and memory grow with the number of
// entries. Columns count the elements of `parameters` in the order given.
//
// They throw as the functions of derivatives.h do. A run that feeds a constant on which a fixed
// pattern depends throws RunError.

namespace stitch {

/// The second derivatives of a scalar.
[[nodiscard]] STITCH_API SparseValue sparse_hessian(const Operand& cost,
                                                    const ValueList& parameters,
                                                    Triangles triangles = Triangles::kBoth);

/// The first derivatives, with a row for each element of `output`.
[[nodiscard]] STITCH_API SparseValue sparse_jacobian(const Operand& output,
                                                     const ValueList& parameters);

/// The sum of J'WJ over `outputs`, where J is the Jacobian of one, and the diagonal matrix W holds
/// its entry of `weights`, which broadcasts to it. Without weights W is 1. J itself is not held.
/// This is the matrix of the Gauss-Newton method, and the middle of a sandwich covariance.
[[nodiscard]] STITCH_API SparseValue sparse_gauss_newton(const ValueList& outputs,
                                                         const ValueList& parameters,
                                                         const std::vector<Value>& weights = {},
                                                         Triangles triangles = Triangles::kBoth);

}  // namespace stitch
