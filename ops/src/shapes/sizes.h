#pragma once

#include <stitch/ops/shapes.h>

#include "graph/src/apply.h"

// An op that is told the shape of its result has one of `ints` per axis. kDynamic there stands for
// the next of its trailing operands, which are int64 scalars.

namespace stitch::detail {

/// Makes such a node, with `operands` before the sizes.
Value apply_sized(const Graph& graph, const Primitive& op, std::vector<Value> operands,
                  const Extents& sizes, Attributes attributes = {});

/// The shape for its shape rule, kernel and other rules. The sizes start at operand `first`.
Shape sized_shape(const Application& op, std::size_t first);
Shape sized_shape(const Evaluation& op, std::size_t first);
/// Under vmap, with the batch in front. Throws GraphError if a size varies over the batch.
Extents batched_extents(const BatchContext& op, std::size_t first);

/// The size or symbol that operand `index` stands for.
Dim dim_of_operand(const Application& op, std::size_t index);
/// The value of that operand. Throws RunError if it is negative.
std::int64_t size_of_operand(const Evaluation& op, std::size_t index);

/// An extent as an int64 scalar in the graph of `sibling`.
Value extent_value(const Value& sibling, const Extent& extent);

}  // namespace stitch::detail
