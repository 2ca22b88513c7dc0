#pragma once

#include "graph/src/primitive.h"

namespace stitch::detail {

/// Operand 0, which a successful run stores in the variable operand 1 at the rows operand 2.
extern const Primitive kAssignRows;

}  // namespace stitch::detail
