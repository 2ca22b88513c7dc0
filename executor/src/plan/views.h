#pragma once

#include "executor/src/plan/plan.h"

namespace stitch::detail {

/// Whether a broadcast only stretches, and does not also assert that two sizes are equal.
bool is_plain_broadcast(const Node& node);

/// Whether `node` only picks elements of operand 0 at regular distances, so that a loop can read
/// them in place.
bool is_view(const Node& node);

/// Follows views down to their base. The axes of `node` are the last of `rank`, as in broadcasting.
/// Appends what is known of their sizes to `sizes`.
View resolve_view(const Node& node, int rank, std::vector<SizeSource>& sizes);

/// The scalars that `node` is put together from, in order, or nothing if it is not.
std::vector<const Node*> packed_scalars(const Node& node);

}  // namespace stitch::detail
