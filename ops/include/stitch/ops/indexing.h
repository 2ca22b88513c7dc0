#pragma once

#include <stitch/graph/value.h>

// Reading and replacing elements at computed positions. Indices are int64, and a negative index or
// axis counts from the end. An index out of range makes the run throw RunError.

namespace stitch {

/// `x` with `updates` in place of its entries at `indices`; of repeated indices the last wins.
/// `updates` broadcasts to the shape of `gather(x, indices, axis)`.
STITCH_API Value scatter_set(const Operand& x, const Operand& indices, const Operand& updates,
                             int axis = 0);

}  // namespace stitch
