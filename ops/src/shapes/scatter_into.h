#pragma once

#include "graph/src/apply.h"

namespace stitch::detail {

/// Table, indices and updates, as for kScatterSet: the table with the updates added to its entries.
/// Bools are added by `or`. Only the planner makes it, of a sum that it can then do in place.
extern const Primitive kScatterInto;

Value scatter_into(const Value& table, const Value& indices, const Value& updates, int axis);

}  // namespace stitch::detail
