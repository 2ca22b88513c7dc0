#pragma once

#include <span>
#include <vector>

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
/// computes them, so it never holds L or R. The products are taken in float64 whatever the type.
Value weighted_gram(const Value& weights, std::span<const Columns> left,
                    std::span<const Columns> right = {});

/// Operands: a vector of weights, the left parts and the right ones, all float64. ints: the number
/// of left parts, and then the row axis of each part.
extern const Primitive kGram;

/// The operands of such a node, as `weighted_gram` takes them.
struct GramOperands {
  explicit GramOperands(const Node& gram);

  Value weights;
  std::vector<Columns> left;
  std::vector<Columns> right;
};

}  // namespace stitch::detail
