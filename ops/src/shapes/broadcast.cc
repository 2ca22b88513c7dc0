#include <fmt/format.h>
#include <stitch/ops/shapes.h>

#include <algorithm>
#include <utility>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

// Whether each axis of `from` is declared as 1, or may have the size of its axis in `to`.
bool stretches_to(const Shape& declared, const Shape& from, const Shape& to) {
  const int added = to.rank() - from.rank();
  if (added < 0) return false;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const std::int64_t size = to[added + axis];
    if (declared[axis] != 1 && from[axis] != size && from[axis] != kDynamic && size != kDynamic) {
      return false;
    }
  }
  return true;
}

Type infer_broadcast(const Application& op) {
  const Shape shape = sized_shape(op, 1);
  if (!stretches_to(op.shape(0), op.shape(0), shape)) {
    op.fail_shape(fmt::format("only sizes of 1 stretch, so it cannot give {}", to_string(shape)));
  }
  return {op.dtype(0), shape};
}

Array evaluate_broadcast(const Evaluation& op) {
  const Shape shape = sized_shape(op, 1);
  if (!stretches_to(op.node.input(0).shape(), op.input(0).shape(), shape)) {
    op.fail_shape(fmt::format("a dynamic size does not stretch to give {}", to_string(shape)));
  }
  return broadcast_array(op.input(0), shape);
}

Value batch_broadcast(const BatchContext& op) {
  const Extents sizes = batched_extents(op, 1);
  std::vector<std::int64_t> sources(sizes.size(), kNewAxis);
  sources[0] = 0;
  const int rank = op.input(0).shape().rank();
  for (int axis = 1; axis <= rank; ++axis) sources[sizes.size() - 1 - rank + axis] = axis;
  return broadcast_to(rearrange(op.operands[0], sources), sizes);
}

Value filled_like(const Operand& x, double number) {
  const CallSite site(x);
  return broadcast_to(literal(require_value("broadcast", x), number), extents(x));
}

}  // namespace

const Primitive kBroadcast({
    .name = "broadcast",
    .role = Role::kMovement,
    .infer = infer_broadcast,
    .evaluate = evaluate_broadcast,
    .jvp = linear_jvp,
    .transpose = [](const Operation& op, const Value& cotangent,
                    std::size_t) { return unbroadcast(cotangent, op.input(0).shape()); },
    .batch = batch_broadcast,
});

Value conform(const Value& x, const Value& like) {
  return x.shape() == like.shape() ? x : broadcast_to(x, extents(like));
}

std::vector<int> broadcast_axes(const Shape& from, const Shape& to) {
  const int added = from.rank() - to.rank();
  std::vector<int> axes;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (axis < added || (to[axis - added] == 1 && from[axis] != 1)) axes.push_back(axis);
  }
  return axes;
}

Value unbroadcast(const Value& x, const Shape& to, const Primitive& reduction) {
  const std::vector<int> axes = broadcast_axes(x.shape(), to);
  if (axes.empty()) return x;
  Value reduced = apply_op(reduction, {x}, with_ints({axes.begin(), axes.end()}));
  std::vector<std::int64_t> sources;
  std::int64_t next = 0;
  for (int axis = std::max(0, x.shape().rank() - to.rank()); axis < x.shape().rank(); ++axis) {
    sources.push_back(std::ranges::binary_search(axes, axis) ? kNewAxis : next++);
  }
  return std::cmp_equal(next, sources.size()) ? reduced : rearrange(reduced, sources);
}

// Broadcasting aligns the last axes, so the batch axis must move in front of all the result's axes.
Value batch_broadcasting(const BatchContext& op) {
  std::vector<Value> operands(op.operands.begin(), op.operands.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    while (op.is_batched[i] && operands[i].shape().rank() <= op.output.shape().rank()) {
      operands[i] = expand_dims(operands[i], 1);
    }
  }
  return apply_op(*op.node().op, operands, op.node().attributes);
}

Value BatchContext::batched(std::size_t index) const {
  if (is_batched[index]) return operands[index];
  Extents sizes = extents(operands[index]);
  sizes.insert(sizes.begin(), batch_size);
  return broadcast_to(operands[index], sizes);
}

}  // namespace detail

using namespace detail;

Value broadcast_to(const Operand& x, const Extents& shape) {
  const CallSite site(x);
  const Value& value = require_value("broadcast_to", x);
  return apply_sized(value.graph(), kBroadcast, {value}, shape);
}

Value zeros_like(const Operand& x) { return filled_like(x, 0); }
Value ones_like(const Operand& x) { return filled_like(x, 1); }

}  // namespace stitch
