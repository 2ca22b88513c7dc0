#pragma once

#include <span>

#include "graph/src/apply.h"

namespace stitch::detail {

/// Some columns of a tall matrix whose rows lie along the axis `row_axis` of `value`. The other
/// axes, flattened in order, count the columns. A vector is one column.
struct Columns {
  Value value;
  int row_axis = 0;
};

/// L' diag(weights) R, where L and R hold `left` and `right` side by side. Without `right`, R is L.
/// `weights` is a vector over the rows, or a scalar. A session reduces the rows in blocks as it
/// computes them, so it never holds L or R.
Value weighted_gram(const Value& weights, std::span<const Columns> left,
                    std::span<const Columns> right = {});

}  // namespace stitch::detail
