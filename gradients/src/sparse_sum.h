#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// Whether a cotangent is a few entries in an array of zeros.
bool is_sparse(const Value& cotangent);

/// Adds sparse cotangents of one node. Those along the same axis become a single scatter, so the
/// cost follows the number of entries, however large the array and however many the terms.
Value sparse_sum(const std::vector<Value>& terms);

}  // namespace stitch::detail
