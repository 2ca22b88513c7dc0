#pragma once

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// Factorisations and solves of small matrices in element-wise ops on their rows and columns; see
// Rules::unrolled. They follow the kernels in all but rounding, and give nothing for a matrix that
// is larger or has a dynamic size.

namespace stitch::detail {

Values unrolled_cholesky(const Operation& op);
Values unrolled_lu(const Operation& op);
Values unrolled_logdet(const Operation& op);
Values unrolled_triangular_solve(const Value& matrix, const Value& b, bool is_lower,
                                 bool is_transposed);
Values unrolled_lu_solve(const Value& factors, const Value& pivots, const Value& b,
                         bool is_transposed);

}  // namespace stitch::detail
