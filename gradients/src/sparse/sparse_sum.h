#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// Adds cotangents of one node. Those that are a few entries along the same axis become a single
/// scatter, so the cost follows the number of entries, however large the array and however many the
/// terms.
Value sparse_sum(const std::vector<Value>& terms);

}  // namespace stitch::detail
