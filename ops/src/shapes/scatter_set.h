#pragma once

#include "graph/src/apply.h"

namespace stitch::detail {

/// Applies kScatterSet to `updates`, which broadcast. `are_distinct` promises that no two indices
/// mean the same entry, which spares derivatives a pass over the axis.
Value set_entries(const Value& table, const Value& indices, const Value& updates, int axis,
                  bool are_distinct = false);

/// What kScatterSet gives, as a gather from the table and the updates laid end to end.
Value set_by_gathering(const Value& table, const Value& indices, const Value& updates, int axis);

/// `x` with the `count` axes from `axis` on merged into one.
Value merge_axes(const Value& x, int axis, int count);

/// Each index as a position in [0, `axis_size`). A run fails as a gather would if one is outside.
Value checked_indices(const Value& indices, const Value& axis_size);

/// Batched indices, each checked in its own table, into the tables of the batch laid end to end.
Value joined_indices(const Value& indices, const Value& table_size, const Value& batch_size);

}  // namespace stitch::detail
