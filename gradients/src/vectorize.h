#pragma once

#include <stitch/ops/shapes.h>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// `outputs`, computed for a whole batch at once: each of `inputs` is replaced by its entry in
/// `batches`, which has a leading axis of `batch_size`, as have the results.
std::vector<Value> vectorize(std::span<const Value> outputs, std::span<const Value> inputs,
                             std::span<const Value> batches, const Extent& batch_size);
/// As above, but a result that is the same over the batch lacks the leading axis.
std::vector<Value> vectorize_partly(std::span<const Value> outputs, std::span<const Value> inputs,
                                    std::span<const Value> batches, const Extent& batch_size);
/// `x`, repeated along a new leading axis if it has only the axes of one example.
Value with_batch_axis(const Value& x, int example_rank, const Extent& batch_size);

/// The number of elements in all `values`.
Extent total_size(std::span<const Value> values);
/// The places of those elements in one list, as an int64 array with the shape of each value.
std::vector<Value> element_numbers(std::span<const Value> values);
/// One at element `index` of `parameter`, whose shape is static, and dead elsewhere.
Masked unit_tangent(const Value& parameter, std::int64_t index);
/// All elements in one vector.
Value flatten_all(std::span<const Value> values);

/// A new node with the value of an old one, so that a derivative in it is partial.
Value own_node(const Value& value);
/// As above for a list, which may have holes.
Values own_nodes(const Values& values);

/// `derivative`, or if it is empty a zero with the type of `like`.
Value or_zero(const Value& derivative, const Value& like);
std::vector<Value> or_zeros(std::vector<Value> derivatives, std::span<const Value> likes);

}  // namespace stitch::detail
