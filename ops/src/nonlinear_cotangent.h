#pragma once

#include "graph/src/primitive.h"

namespace stitch::detail {

/// Operand 0, with the derivative of operand 1, which no run computes. It marks a cotangent that is
/// not linear in the cotangents that it came from, such as a clipped one, which a Hessian by
/// entries cannot take.
extern const Primitive kNonlinearCotangent;

}  // namespace stitch::detail
