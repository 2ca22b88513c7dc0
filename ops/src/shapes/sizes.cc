#include "ops/src/shapes/sizes.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>

#include <numeric>

#include "graph/src/node_store.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

Type infer_size(const Application& op) {
  op.require_inputs(1);
  std::ignore = op.axis(0);
  return {DType::kInt64, {}};
}

Type infer_arange(const Application& op) {
  const Shape shape = sized_shape(op, 0);
  if (shape.rank() != 1) op.fail_shape("it takes one size");
  return {DType::kInt64, shape};
}

Array evaluate_arange(const Evaluation& op) {
  Array result = Array::uninitialized(sized_shape(op, 0), DType::kInt64);
  const std::span<std::int64_t> values = result.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return result;
}

}  // namespace

// It has no batch rule, since vmap knows that a size is the same over the batch.
const Primitive kSize({
    .name = "size",
    .infer = infer_size,
    .evaluate =
        [](const Evaluation& op) {
          return Array::scalar(op.input(0).shape()[static_cast<int>(op.integer(0))]);
        },
});

const Primitive kArange({.name = "arange", .infer = infer_arange, .evaluate = evaluate_arange});

Value apply_sized(const Graph& graph, const Primitive& op, std::vector<Value> operands,
                  const Extents& sizes, Attributes attributes) {
  for (const Extent& size : sizes) {
    if (size.computed.empty() && size.fixed < 0) {
      throw ShapeError(fmt::format("{}: a size is {}; for a dynamic one, pass size(x, axis){}",
                                   op.name, size.fixed, CallSite::suffix()));
    }
    attributes.ints.push_back(size.computed.empty() ? size.fixed : kDynamic);
    if (!size.computed.empty()) operands.push_back(size.computed);
  }
  return apply_op(graph, op, operands, with(std::move(attributes)));
}

Dim dim_of_operand(const Application& op, std::size_t index) {
  if (op.dtype(index) != DType::kInt64 || !op.shape(index).is_scalar()) {
    op.fail_type("a size must be an int64 scalar");
  }
  const Node& size = op.input(index);
  if (size.is(kSize)) return dims_of(size.input(0).shape())[size.ints()[0]];
  if (!size.is(kConstant)) return size.store->symbol_for(size);
  const std::int64_t fixed = size.attributes->array.values<std::int64_t>()[0];
  if (fixed < 0) op.fail_shape(fmt::format("a size is {}", fixed));
  return fixed;
}

std::int64_t size_of_operand(const Evaluation& op, std::size_t index) {
  const std::int64_t size = op.input(index).values<std::int64_t>()[0];
  if (size < 0) op.fail(fmt::format("a size is {}", size));
  return size;
}

Shape sized_shape(const Application& op, std::size_t first) {
  std::vector<Dim> dims = op.attributes().ints;
  for (Dim& dim : dims) {
    if (dim < 0) dim = dim_of_operand(op, first++);
  }
  op.require_inputs(first);
  return shape_of(dims);
}

Shape sized_shape(const Evaluation& op, std::size_t first) {
  std::array<Dim, Shape::kMaxRank> dims{};
  std::size_t rank = 0;
  for (const Dim dim : op.node.ints()) dims[rank++] = dim < 0 ? size_of_operand(op, first++) : dim;
  return shape_of({dims.data(), rank});
}

Extents batched_extents(const BatchContext& op, std::size_t first) {
  Extents sizes = {op.batch_size};
  for (const Dim dim : op.node().ints()) {
    if (dim < 0 && op.is_batched[first]) {
      throw GraphError(fmt::format("vmap: the shape of {} varies over the batch{}",
                                   describe(op.node()), CallSite::suffix()));
    }
    sizes.push_back(dim < 0 ? Extent(op.operands[first++]) : Extent(dim));
  }
  return sizes;
}

Value extent_value(const Value& sibling, const Extent& extent) {
  return extent.computed.empty() ? index_literal(sibling, extent.fixed) : extent.computed;
}

int normalize_axis(std::string_view call, const Value& x, int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw ShapeError(fmt::format("{}: there is no axis {} for {}{}", call, axis,
                                 describe(node_of(x)), CallSite::suffix()));
  }
  return axis < 0 ? axis + rank : axis;
}

}  // namespace detail

using namespace detail;

Value size(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("size", x);
  return apply_op(kSize, {value}, with_ints({normalize_axis("size", value, axis)}));
}

Value size(const Operand& x) {
  const CallSite site(x);
  const Value& value = require_value("size", x);
  const Shape& shape = value.shape();
  if (shape.is_static()) return value.graph().constant(Array::scalar(shape.element_count()));
  Value count = size(value, 0);
  for (int axis = 1; axis < shape.rank(); ++axis) count *= size(value, axis);
  return count;
}

Extents extents(const Operand& x) {
  const CallSite site(x);
  const Value& value = require_value("extents", x);
  Extents sizes;
  for (int axis = 0; axis < value.shape().rank(); ++axis) {
    const std::int64_t fixed = value.shape()[axis];
    sizes.push_back(fixed == kDynamic ? Extent(size(value, axis)) : Extent(fixed));
  }
  return sizes;
}

Value arange(const Graph& graph, const Extent& count, std::source_location where) {
  const CallSite site(where);
  return apply_sized(graph, kArange, {}, {count});
}

}  // namespace stitch
