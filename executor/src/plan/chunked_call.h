#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// Makes an op that computes `results` for one chunk of `ids` at a time, from all else that they
/// need. The first result is that of a kInChunks, whose axis and length are given; the others are
/// only run for their effects. All nodes belong to a lowered graph.
///
/// Gives the node that stands for the first result, or null if they must be computed whole.
const Node* call_in_chunks(const Node& ids, std::span<const Node* const> results, int axis,
                           const Node& length);

/// Whether a node of a lowered graph is computed from `ids`.
bool depends_on_ids(const Node& node, const Node& ids);

}  // namespace stitch::detail
