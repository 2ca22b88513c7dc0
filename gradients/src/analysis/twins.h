#pragma once

#include "graph/src/node.h"

// A graph never merges nodes, so an expression that is written twice is two nodes.

namespace stitch::detail {

/// Whether it is a constant that no run can feed.
bool is_fixed(const Node& node);

/// Whether both are one expression of the same nodes. Adds those that they do not share to
/// `copies`. The search is bounded, so twins of very long expressions are missed.
bool are_twins(const Node& a, const Node& b, std::vector<const Node*>& copies);

}  // namespace stitch::detail
