#pragma once

#include "graph/src/primitive.h"

namespace stitch::detail {

/// An opaque op may still solve many separate problems, as one that factors a batch of matrices
/// does. This gives an array with an element for each, which broadcasts against all of `sources`,
/// its moving operands. It is a scalar if nothing is known.
Value separate_problems(const Node& node, std::span<const Node* const> sources);

}  // namespace stitch::detail
