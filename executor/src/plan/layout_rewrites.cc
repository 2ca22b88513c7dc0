#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"
#include "executor/src/plan/views.h"
#include "ops/src/shapes/slice_range.h"

namespace stitch::detail {
namespace {

// Bounds the search for a part of a concatenation, so that planning stays linear.
constexpr std::size_t kMaxSearchedParts = 64;

// op(broadcast(a), b) -> broadcast(op(a, b)): what does not vary along an axis is computed once.
Value sink_broadcasts(const Value& value) {
  const Node& node = node_of(value);
  const auto is_plain = [](const Node* input) { return is_plain_broadcast(*input); };
  if (node.op->role != Role::kElementwise || std::ranges::none_of(node.inputs, is_plain)) return {};
  std::vector<Value> operands = inputs_of(node);
  for (Value& operand : operands) {
    if (is_plain(&node_of(operand))) operand = input_of(operand, 0);
  }
  return conform(apply_op(*node.op, operands, node.attributes), value);
}

Value simplify_broadcast(const Value& broadcast) {
  Value operand = input_of(broadcast, 0);
  if (identical(operand.shape(), broadcast.shape())) return operand;
  if (!is_plain_broadcast(node_of(operand))) return {};
  return broadcast_to(input_of(operand, 0), extents(broadcast));
}

// Not bit-exact: one rounded product replaces a compensated sum of equal terms.
Value sum_of_uniform(const Value& total) {
  const Node& node = node_of(total);
  Value operand = input_of(total, 0);
  if (node.ints().empty()) return operand;
  const Node* term = uniform_source(node.input(0));
  if (term == nullptr) return {};
  Value count = index_literal(total, 1);
  for (const std::int64_t axis : node.ints()) count *= size(operand, static_cast<int>(axis));
  return conform(select(count > 0, value_of(*term) * cast(count, total.dtype()), 0), total);
}

Value drop_idle_reduction(const Value& value) {
  return node_of(value).ints().empty() ? input_of(value, 0) : Value();
}

Value move_uniform(const Value& moved) {
  const Node& operand = node_of(moved).input(0);
  const Node* source = operand.is(kBroadcast) ? uniform_source(operand) : nullptr;
  const bool has_own_sizes = moved.shape().is_static() || node_of(moved).is(kRearrange);
  return source != nullptr && has_own_sizes &&
                 (operand.shape().is_static() || !node_of(moved).is(kReshape))
             ? conform(value_of(*source), moved)
             : Value();
}

Value simplify_rearrange(const Value& value) {
  const Node& node = node_of(value);
  Value operand = input_of(value, 0);
  std::vector<std::int64_t> sources = node.attributes->ints;
  // An element taken from an array stays a scalar, so that scalars can be packed without a loop.
  if (node_of(operand).is(kRearrange) && !operand.shape().is_scalar()) {
    for (std::int64_t& source : sources) {
      if (source != kNewAxis) source = node_of(operand).ints()[source];
    }
    return rearrange(input_of(operand, 0), std::move(sources));
  }
  if (operand.shape().rank() != value.shape().rank()) return {};
  for (int axis = 0; axis < value.shape().rank(); ++axis) {
    const bool stays_single = operand.shape()[axis] == 1 && value.shape()[axis] == 1;
    if (sources[axis] != axis && !stays_single) return {};
  }
  return operand;
}

// A reshape that only adds and drops axes of size 1 fuses into loops as a rearrangement.
Value simplify_reshape(const Value& value) {
  const Value operand = input_of(value, 0);
  if (node_of(operand).is(kReshape) && value.shape().is_static() &&
      input_of(operand, 0).shape().is_static() && operand.shape().is_static()) {
    return reshape(input_of(operand, 0), extents(value));
  }
  const std::span<const Dim> from = dims_of(operand.shape());
  std::vector<std::int64_t> sources;
  auto next = from.begin();
  const auto skip_singles = [&] {
    next = std::find_if(next, from.end(), [](Dim d) { return d != 1; });
  };
  for (const Dim dim : dims_of(value.shape())) {
    skip_singles();
    if (dim != 1 && (next == from.end() || *next != dim)) return {};
    sources.push_back(dim == 1 ? kNewAxis : next++ - from.begin());
  }
  skip_singles();
  return next == from.end() ? rearrange(operand, std::move(sources)) : Value();
}

Value simplify_slice(const Value& value) {
  Value operand = input_of(value, 0);
  const Node& whole = node_of(operand);
  const auto axis = static_cast<int>(node_of(value).ints()[0]);
  if (whole.shape()[axis] == kDynamic) return {};
  const SliceRange range(node_of(value).ints(), whole.shape()[axis]);
  if (range.count == whole.shape()[axis]) return operand;
  if (!whole.is(kConcatenate) || whole.ints()[0] != axis || range.count == 0) return {};
  if (is_stack(whole))
    return range.count == 1 ? conform(input_of(operand, range.start), value) : Value();

  std::int64_t start = range.start;
  const std::int64_t length = (range.count - 1) * range.step + 1;
  for (const Node* part : whole.inputs.first(std::min(whole.inputs.size(), kMaxSearchedParts))) {
    if (start >= 0 && start + length <= part->shape()[axis]) {
      return conform(slice(value_of(*part), start, start + length, axis, range.step), value);
    }
    start -= part->shape()[axis];
  }
  return {};
}

Value drop_single_part(const Value& joined) {
  return node_of(joined).inputs.size() == 1 ? input_of(joined, 0) : Value();
}

}  // namespace

std::span<const Rewrite> layout_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"sink-broadcasts", nullptr, sink_broadcasts},
      Rewrite{"broadcast", &kBroadcast, simplify_broadcast},
      Rewrite{"sum-of-uniform", &kSum, sum_of_uniform},
      Rewrite{"idle-max", &kMax, drop_idle_reduction},
      Rewrite{"idle-min", &kMin, drop_idle_reduction},
      Rewrite{"rearranged-uniform", &kRearrange, move_uniform},
      Rewrite{"reshaped-uniform", &kReshape, move_uniform},
      Rewrite{"sliced-uniform", &kSlice, move_uniform},
      Rewrite{"rearrange", &kRearrange, simplify_rearrange},
      Rewrite{"reshape", &kReshape, simplify_reshape},
      Rewrite{"slice", &kSlice, simplify_slice},
      Rewrite{"single-part", &kConcatenate, drop_single_part},
  };
  return kRules;
}

}  // namespace stitch::detail
