#include "ops/src/elementwise/elementwise.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "ops/src/shapes/strided.h"

namespace stitch::detail {
namespace {

// A size that was declared dynamic does not stretch, even if it turns out to be 1.
Shape run_time_shape(const Evaluation& op) {
  const int rank = op.node.shape().rank();
  std::vector<Dim> dims(rank, kDynamic);
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const Shape& declared = op.node.input(i).shape();
    for (int axis = 0; axis < declared.rank(); ++axis) {
      if (declared[axis] == 1) continue;
      Dim& dim = dims[rank - declared.rank() + axis];
      const Dim size = op.input(i).shape()[axis];
      if (dim != kDynamic && dim != size) {
        op.fail_shape("dynamic sizes must be equal, and do not broadcast from 1");
      }
      dim = size;
    }
  }
  std::ranges::replace(dims, kDynamic, 1);
  return shape_of(dims);
}

Array evaluate_elementwise(const Evaluation& op) {
  const Shape shape = op.node.shape().is_scalar() ? Shape() : run_time_shape(op);
  std::array<Array, 3> operands;
  std::array<const void*, 3> pointers{};
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    operands[i] = broadcast_array(op.input(i), shape);
    pointers[i] = operands[i].data();
  }
  Array result = Array::uninitialized(shape, op.node.dtype());
  lane_kernel(op.node)(result.size(), pointers.data(), result.mutable_data());
  return result;
}

}  // namespace

bool broadcast_into(Shape& shape, const Shape& other) {
  if (other.is_scalar()) return true;
  std::array<Dim, Shape::kMaxRank> dims{};
  dims.fill(1);
  std::ranges::copy(dims_of(shape), dims.end() - shape.rank());
  Dim* dim = dims.data() + dims.size() - other.rank();
  for (const Dim size : dims_of(other)) {
    if (*dim == 1 || (is_symbol(*dim) && !is_symbol(size) && size != 1)) {
      *dim = size;
    } else if (size != 1 && size != *dim && !is_symbol(size)) {
      return false;
    }
    ++dim;
  }
  shape = shape_of(std::span(dims).last(std::max(shape.rank(), other.rank())));
  return true;
}

Shape broadcast_shape(const Application& op) {
  op.require_inputs(op.op().elementwise.arity);
  Shape shape = op.shape(0);
  for (std::size_t i = 1; i < op.input_count(); ++i) {
    if (!broadcast_into(shape, op.shape(i))) {
      op.fail_shape("the shapes do not broadcast: from the last axis on, sizes must be equal or 1");
    }
  }
  return shape;
}

DType operand_dtype(const Application& op, std::size_t first) {
  const DType dtype = op.dtype(first);
  for (std::size_t i = first + 1; i < op.input_count(); ++i) {
    if (op.dtype(i) != dtype) op.fail_type("the operands' types differ; convert one with cast()");
  }
  if (op.op().elementwise.kernel(dtype, dtype) == nullptr) {
    op.fail_type(fmt::format("it does not take {} values; convert with cast()", to_string(dtype)));
  }
  return dtype;
}

Type infer_elementwise(const Application& op) { return {operand_dtype(op), broadcast_shape(op)}; }

Type infer_comparison(const Application& op) {
  operand_dtype(op);
  return {DType::kBool, broadcast_shape(op)};
}

Rules elementwise(std::string_view name, const ElementwiseRules& rules,
                  Type (*infer)(const Application&)) {
  const std::size_t differentiable = rules.arity - rules.fixed_operands;
  return {.name = name,
          .role = Role::kElementwise,
          .infer = infer,
          .evaluate = evaluate_elementwise,
          .differentiable_operands = rules.partial != nullptr ? differentiable : 0,
          .elementwise = rules};
}

LaneKernel lane_kernel(const Node& node) {
  return node.op->elementwise.kernel(node.inputs.back()->dtype(), node.dtype());
}

const Value& require_floating(std::string_view call, const Operand& x) {
  const Value& value = require_value(call, x);
  if (!is_floating(value.dtype())) {
    throw TypeError(fmt::format("{}: {} must be floating-point; convert with cast(){}", call,
                                describe(node_of(value)), CallSite::suffix()));
  }
  return value;
}

std::array<Value, 2> require_floating(std::string_view call, const Operand& a, const Operand& b) {
  const Value& sibling = require_floating(call, ValueAccess::is_number(a) ? b : a);
  return {value_or_literal(call, a, sibling, sibling.dtype()),
          require_floating(call, value_or_literal(call, b, sibling, sibling.dtype()))};
}

}  // namespace stitch::detail
