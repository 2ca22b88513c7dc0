#pragma once

#include <stitch/graph/value.h>

// Reading and replacing elements at computed positions. Indices are int64, and a negative index or
// axis counts from the end. An index out of range makes the run throw RunError.

namespace stitch {

/// `x` with `updates` in place of its entries at `indices`; of repeated indices the last wins.
/// `updates` broadcasts to the shape of `gather(x, indices, axis)`.
STITCH_API Value scatter_set(const Operand& x, const Operand& indices, const Operand& updates,
                             int axis = 0);

/// NumPy's `x[i, j]`: one array of indices for each of the axes from `axis` on. The arrays
/// broadcast together, and their axes take the place of those that they index.
STITCH_API Value gather_nd(const Operand& x, const ValueList& indices, int axis = 0);
/// As `scatter_set` and `scatter_add`, at the elements that `gather_nd` reads.
STITCH_API Value scatter_set_nd(const Operand& x, const ValueList& indices, const Operand& updates,
                                int axis = 0);
STITCH_API Value scatter_add_nd(const Operand& x, const ValueList& indices, const Operand& updates,
                                int axis = 0);

/// From each row of `x` along `axis`, the elements at that row's own `indices`. Both have the same
/// number of axes, and the other axes of `indices` broadcast to those of `x`.
STITCH_API Value take_along_axis(const Operand& x, const Operand& indices, int axis = -1);

/// The `length` entries along `axis` from the scalar `start` on. All must lie inside `x`.
STITCH_API Value dynamic_slice(const Operand& x, const Operand& start, std::int64_t length,
                               int axis = 0);
/// `x` with `update`, which has as many axes, in place of the entries from `start` on.
STITCH_API Value dynamic_update_slice(const Operand& x, const Operand& update, const Operand& start,
                                      int axis = 0);

}  // namespace stitch
