#pragma once

#include <stitch/ops/shapes.h>

#include "graph/src/node.h"

namespace stitch::detail {

/// `outputs`, computed for a whole batch at once: each of `inputs` is replaced by its entry in
/// `batches`, which has a leading axis of `batch_size`, as have the results.
std::vector<Value> vectorize(std::span<const Value> outputs, std::span<const Value> inputs,
                             std::span<const Value> batches, const Extent& batch_size);

/// The number of elements in all `values`.
Extent total_size(std::span<const Value> values);
/// The rows of the identity matrix over those elements, split into one batch per value.
std::vector<Value> unit_batches(std::span<const Value> values);
/// One at element `index` of `parameter`, whose shape is static, and zero elsewhere.
Value unit_tangent(const Value& parameter, std::int64_t index);
/// All elements in one vector.
Value flatten_all(std::span<const Value> values);

}  // namespace stitch::detail
