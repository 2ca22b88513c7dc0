#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>

#include <algorithm>
#include <numeric>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

Type infer_reshape(const Application& op) {
  const Shape shape = sized_shape(op, 1);
  if (shape.is_static() && op.shape(0).is_static() &&
      shape.element_count() != op.shape(0).element_count()) {
    op.fail_shape(fmt::format("the elements do not fill the shape {}", to_string(shape)));
  }
  return {op.dtype(0), shape};
}

Array evaluate_reshape(const Evaluation& op) {
  const Shape shape = sized_shape(op, 1);
  if (shape.element_count() != op.input(0).shape().element_count()) {
    op.fail_shape(fmt::format("the elements do not fill the shape {}", to_string(shape)));
  }
  return op.input(0).reshaped(shape);
}

// The size that -1 stands for. If the sizes do not divide, the reshape itself says so.
Extent remaining_extent(const Value& x, const Extents& shape) {
  double fixed = 1;
  Value computed;
  for (const Extent& extent : shape) {
    if (extent.computed.empty()) {
      fixed *= std::abs(static_cast<double>(extent.fixed));
    } else {
      computed = computed.empty() ? extent.computed : computed * extent.computed;
    }
  }
  if (computed.empty() && x.shape().is_static()) {
    return static_cast<std::int64_t>(static_cast<double>(x.shape().element_count()) /
                                     std::max(fixed, 1.0));
  }
  if (computed.empty() && fixed == 1) return size(x);
  const Value others = computed.empty() ? literal(x, fixed, DType::kFloat64)
                                        : cast(computed, DType::kFloat64) * fixed;
  return cast(cast(size(x), DType::kFloat64) / maximum(others, 1), DType::kInt64);
}

Shape rearranged(const Shape& shape, std::span<const std::int64_t> sources) {
  std::vector<Dim> dims(sources.size());
  std::ranges::transform(sources, dims.begin(), [&](std::int64_t source) {
    return source == kNewAxis ? 1 : dims_of(shape)[source];
  });
  return shape_of(dims);
}

Type infer_rearrange(const Application& op) {
  op.require_inputs(1);
  const std::vector<std::int64_t>& sources = op.attributes().ints;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != kNewAxis) std::ignore = op.axis(i);
  }
  for (int axis = 0; axis < op.shape(0).rank(); ++axis) {
    const auto uses = std::ranges::count(sources, axis);
    if (uses > 1) op.fail_shape(fmt::format("axis {} is listed twice", axis));
    if (uses == 0 && op.shape(0)[axis] != 1) {
      op.fail_shape(fmt::format("axis {} is dropped, but its size is not 1", axis));
    }
  }
  return {op.dtype(0), rearranged(op.shape(0), sources)};
}

Array evaluate_rearrange(const Evaluation& op) {
  const Strides own = row_major_strides(op.input(0).shape());
  Strides strides{};
  const std::span<const std::int64_t> sources = op.node.ints();
  for (std::size_t axis = 0; axis < sources.size(); ++axis) {
    if (sources[axis] != kNewAxis) strides[axis] = own[sources[axis]];
  }
  return copy_strided(op.input(0), rearranged(op.input(0).shape(), sources), strides);
}

Value transpose_rearrange(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  std::vector<std::int64_t> inverse(op.input(0).shape().rank(), kNewAxis);
  for (int axis = 0; axis < op.output.shape().rank(); ++axis) {
    if (op.integer(axis) != kNewAxis) inverse[op.integer(axis)] = axis;
  }
  return rearrange(cotangent, inverse);
}

Value batch_rearrange(const BatchContext& op) {
  std::vector<std::int64_t> sources = {0};
  for (const std::int64_t source : op.node().ints()) {
    sources.push_back(source == kNewAxis ? kNewAxis : source + 1);
  }
  return rearrange(op.operands[0], sources);
}

std::vector<std::int64_t> axes_in_order(const Value& x) {
  std::vector<std::int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

const Primitive kReshape({
    .name = "reshape",
    .role = Role::kMovement,
    .infer = infer_reshape,
    .evaluate = evaluate_reshape,
    .jvp = linear_jvp,
    .transpose = [](const Operation& op, const Value& cotangent,
                    std::size_t) { return reshape(cotangent, extents(op.input(0))); },
    .batch = [](const BatchContext& op) { return reshape(op.operands[0], batched_extents(op, 1)); },
});

const Primitive kRearrange({
    .name = "rearrange",
    .role = Role::kMovement,
    .infer = infer_rearrange,
    .evaluate = evaluate_rearrange,
    .jvp = linear_jvp,
    .transpose = transpose_rearrange,
    .batch = batch_rearrange,
});

Value rearrange(const Value& x, std::vector<std::int64_t> sources) {
  return apply_op(kRearrange, {x}, with_ints(std::move(sources)));
}

Value move_axis(const Value& x, int from, int to) {
  std::vector<std::int64_t> sources = axes_in_order(x);
  sources.erase(sources.begin() + from);
  sources.insert(sources.begin() + to, from);
  return rearrange(x, std::move(sources));
}

}  // namespace detail

using namespace detail;

Value reshape(const Operand& x, const Extents& shape) {
  const CallSite site(x);
  const Value& value = require_value("reshape", x);
  Extents sizes = shape;
  const auto open = std::ranges::find_if(
      sizes, [](const Extent& extent) { return extent.computed.empty() && extent.fixed == -1; });
  if (open != sizes.end()) *open = remaining_extent(value, shape);
  return apply_sized(value.graph(), kReshape, {value}, sizes);
}

Value flatten(const Operand& x) {
  const CallSite site(x);
  return require_value("flatten", x).shape().is_scalar() ? expand_dims(x, 0) : reshape(x, {-1});
}

Value expand_dims(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("expand_dims", x);
  std::vector<std::int64_t> sources = axes_in_order(value);
  axis = normalize_axis("expand_dims", value, axis, value.shape().rank() + 1);
  sources.insert(sources.begin() + axis, kNewAxis);
  return rearrange(value, std::move(sources));
}

Value squeeze(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("squeeze", x);
  std::vector<std::int64_t> sources = axes_in_order(value);
  sources.erase(sources.begin() + normalize_axis("squeeze", value, axis));
  return rearrange(value, std::move(sources));
}

Value transpose(const Operand& x, const std::vector<int>& order) {
  const CallSite site(x);
  const Value& value = require_value("transpose", x);
  std::vector<std::int64_t> sources = axes_in_order(value);
  std::ranges::reverse(sources);
  if (!order.empty() && order.size() != sources.size()) {
    throw ShapeError(fmt::format("transpose: the order must list each axis of {}{}",
                                 describe(node_of(value)), CallSite::suffix()));
  }
  std::ranges::transform(order, sources.begin(),
                         [&](int axis) { return normalize_axis("transpose", value, axis); });
  return rearrange(value, std::move(sources));
}

}  // namespace stitch
