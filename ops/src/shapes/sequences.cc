#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/sequences.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "graph/src/reject.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"

namespace stitch {

using namespace detail;

Value roll(const Operand& x, const Operand& shift, int axis) {
  const CallSite site(x);
  const Value& value = require_value("roll", x);
  axis = normalize_axis("roll", value, axis);
  const Value steps = value_or_literal("roll", shift, value, DType::kInt64);
  if (steps.dtype() != DType::kInt64 || !steps.shape().is_scalar())
    reject<TypeError>("roll: the shift must be an int64 scalar, not {}", describe(node_of(steps)));

  const std::int64_t length = value.shape()[axis];
  if (ValueAccess::is_number(shift) && length > 0) {
    const std::int64_t given = node_of(steps).attributes->array.values<std::int64_t>()[0];
    const std::int64_t first = (length - given % length) % length;
    return concatenate({slice(value, first, kEnd, axis), slice(value, 0, first, axis)}, axis);
  }
  // The negative indices that this gives count from the end.
  const Value count = size(value, axis);
  return gather(value, arange(value.graph(), count) - remainder(steps, maximum(count, 1)), axis);
}

Value diff(const Operand& x, int order, int axis) {
  // Differences of a higher order overflow anyway, and each order takes nodes of its own.
  constexpr int kMaxOrder = 1000;
  const CallSite site(x);
  Value value = require_value("diff", x);
  axis = normalize_axis("diff", value, axis);
  if (order < 0 || order > kMaxOrder)
    reject<GraphError>("diff: the order is {}; give one from 0 to {}", order, kMaxOrder);
  for (int i = 0; i < order; ++i) {
    const Value later = slice(value, 1, kEnd, axis);
    const Value earlier = slice(value, 0, -1, axis);
    value = value.dtype() == DType::kBool ? later != earlier : later - earlier;
  }
  return value;
}

Value tile(const Operand& x, const std::vector<std::int64_t>& repeats) {
  const CallSite site(x);
  Value value = require_value("tile", x);
  while (value.shape().rank() < std::ssize(repeats)) value = expand_dims(value, 0);
  int axis = value.shape().rank() - static_cast<int>(repeats.size());
  for (const std::int64_t count : repeats) {
    if (count < 0) reject<ShapeError>("tile: a number of repeats is {}; give 0 or more", count);
    if (count != 1) {
      Extents sizes = extents(value);
      sizes.insert(sizes.begin() + axis, count);
      value = merge_axes(broadcast_to(expand_dims(value, axis), sizes), axis, 2);
    }
    ++axis;
  }
  return value;
}

}  // namespace stitch
