#include "ops/src/reductions/reduction.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <numeric>

#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail {

struct AxesAccess {
  static const auto& listed(const Axes& axes) { return axes.listed_; }
};

std::vector<std::int64_t> resolve_axes(std::string_view call, const Value& x, const Axes& axes) {
  const auto& listed = AxesAccess::listed(axes);
  std::vector<std::int64_t> resolved(listed ? listed->size() : x.shape().rank());
  std::iota(resolved.begin(), resolved.end(), 0);
  if (!listed) return resolved;
  std::ranges::transform(*listed, resolved.begin(),
                         [&](int axis) { return normalize_axis(call, x, axis); });
  std::ranges::sort(resolved);
  if (std::ranges::adjacent_find(resolved) != resolved.end()) {
    throw ShapeError(fmt::format("{}: an axis is listed twice{}", call, CallSite::suffix()));
  }
  return resolved;
}

Value restore_axes(const Value& reduced, std::span<const std::int64_t> axes) {
  std::vector<std::int64_t> sources(reduced.shape().rank());
  std::iota(sources.begin(), sources.end(), 0);
  for (const std::int64_t axis : axes) sources.insert(sources.begin() + axis, kNewAxis);
  return rearrange(reduced, std::move(sources));
}

Value apply_reduction(const Primitive& op, const Operand& x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Value& value = require_value(op.name, x);
  const std::vector<std::int64_t> resolved = resolve_axes(op.name, value, axes);
  const Value reduced = apply_op(op, {value}, with_ints(resolved));
  return keep == KeepDims::kYes ? restore_axes(reduced, resolved) : reduced;
}

Type infer_reduction(const Application& op) {
  op.require_inputs(1);
  std::vector<Dim> dims = copy_dims(op.shape(0));
  for (std::size_t i = op.attributes().ints.size(); i-- > 0;) {
    if (i > 0 && op.axis(i - 1) >= op.axis(i)) op.fail_shape("the axes must ascend");
    dims.erase(dims.begin() + op.axis(i));
  }
  return {op.dtype(0), shape_of(dims)};
}

Value batch_reduction(const BatchContext& op) {
  std::vector<std::int64_t> axes = op.node().attributes->ints;
  for (std::int64_t& axis : axes) ++axis;
  return apply_op(*op.node().op, op.operands, with_ints(std::move(axes)));
}

ReductionRuns::ReductionRuns(const Evaluation& op) {
  const Shape& shape = op.input(0).shape();
  const Strides own = row_major_strides(shape);
  std::vector<Dim> dims;
  Strides strides{};
  const auto append = [&](int axis) {
    strides[dims.size()] = own[axis];
    dims.push_back(shape[axis]);
  };
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!std::ranges::binary_search(op.node.ints(), axis)) append(axis);
  }
  result_shape = shape_of(dims);
  for (const std::int64_t axis : op.node.ints()) {
    append(static_cast<int>(axis));
    run_length *= dims.back();
  }
  elements = strides == own ? op.input(0) : copy_strided(op.input(0), shape_of(dims), strides);
}

}  // namespace stitch::detail
