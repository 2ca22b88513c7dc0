#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/slice_range.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

int checked_axis(const Application& op) {
  if (op.integer(3) < 1) op.fail_shape("the step must be at least 1");
  return op.axis(0);
}

Type infer_slice(const Application& op) {
  op.require_inputs(1);
  const int axis = checked_axis(op);
  const std::int64_t size = op.shape(0)[axis];
  const Dim dim = size == kDynamic ? new_symbol() : SliceRange(op.attributes().ints, size).count;
  return {op.dtype(0), with_dim(op.shape(0), axis, dim)};
}

Array evaluate_slice(const Evaluation& op) {
  const Shape& shape = op.input(0).shape();
  const auto axis = static_cast<int>(op.integer(0));
  const SliceRange range(op.node.ints(), shape[axis]);
  Strides strides = row_major_strides(shape);
  const std::int64_t offset = range.start * strides[axis];
  strides[axis] *= range.step;
  return copy_strided(op.input(0), with_dim(shape, axis, range.count), strides, offset);
}

Type infer_unslice(const Application& op) {
  op.require_inputs(2);
  return {op.dtype(0), with_dim(op.shape(0), checked_axis(op), dim_of_operand(op, 1))};
}

Array evaluate_unslice(const Evaluation& op) {
  const Array& part = op.input(0);
  const auto axis = static_cast<int>(op.integer(0));
  const std::int64_t size = size_of_operand(op, 1);
  const SliceRange range(op.node.ints(), size);
  const AxisSplit split(part.shape(), axis);
  if (split.size != range.count) op.fail_shape("the values do not fill the slice");

  Array result = Array::zeros(with_dim(part.shape(), axis, size), part.dtype());
  const std::size_t row = split.inner * size_of(part.dtype());
  // Neighbouring rows go in one copy.
  const std::int64_t run = range.step == 1 ? range.count : 1;
  const auto* from = static_cast<const char*>(part.data());
  auto* to = static_cast<char*>(result.mutable_data());
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    for (std::int64_t i = 0; i < range.count; i += run, from += run * row) {
      std::memcpy(to + (outer * size + range.start + i * range.step) * row, from, run * row);
    }
  }
  return result;
}

Value transpose_slice(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  const Value axis_size = size(op.input(0), static_cast<int>(op.integer(0)));
  return apply_op(kUnslice, {cotangent, axis_size}, op.node().attributes);
}

Value transpose_unslice(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  return apply_op(kSlice, {cotangent}, op.node().attributes);
}

Value batch_along_next_axis(const BatchContext& op) {
  std::vector<std::int64_t> settings = op.node().attributes->ints;
  ++settings[0];
  return apply_op(*op.node().op, op.operands, with_ints(std::move(settings)));
}

}  // namespace

const Primitive kSlice({
    .name = "slice",
    .role = Role::kMovement,
    .infer = infer_slice,
    .evaluate = evaluate_slice,
    .jvp = linear_jvp,
    .transpose = transpose_slice,
    .batch = batch_along_next_axis,
});

const Primitive kUnslice({
    .name = "unslice",
    .role = Role::kMovement,
    .infer = infer_unslice,
    .evaluate = evaluate_unslice,
    .jvp = linear_jvp,
    .transpose = transpose_unslice,
    .batch = batch_along_next_axis,
});

}  // namespace detail

using namespace detail;

Value slice(const Operand& x, std::int64_t start, std::int64_t stop, int axis, std::int64_t step) {
  const CallSite site(x);
  const Value& value = require_value("slice", x);
  return apply_op(kSlice, {value},
                  with_ints({normalize_axis("slice", value, axis), start, stop, step}));
}

Value at(const Operand& x, std::int64_t index, int axis) {
  const CallSite site(x);
  const Value& value = require_value("at", x);
  axis = normalize_axis("at", value, axis);
  const std::int64_t size = value.shape()[axis];
  if (size == kDynamic) return gather(value, index, axis);
  if (index < -size || index >= size) {
    throw ShapeError(fmt::format("at: index {} is outside axis {} of {}{}", index, axis,
                                 describe(node_of(value)), CallSite::suffix()));
  }
  if (index < 0) index += size;
  return squeeze(slice(value, index, index + 1, axis), axis);
}

}  // namespace stitch
