#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// The [n, n] Hessian over all elements of `parameters`, which have one type.
Value hessian_matrix(const Value& cost, std::span<const Value> parameters);

}  // namespace stitch::detail
