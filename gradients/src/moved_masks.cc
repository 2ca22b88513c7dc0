#include "gradients/src/moved_masks.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "gradients/src/masks.h"
#include "ops/src/primitives.h"
#include "ops/src/reductions/reduction.h"

namespace stitch::detail {
namespace {

// The planner folds constants up to this size, and then drops a mask that is true everywhere.
constexpr std::int64_t kMaxConstantCounts = 1 << 16;

int axis_of(const Node& node) { return static_cast<int>(node.ints()[0]); }

// The indices of a gather or a scatter may have any number of axes.
int axes_in_result(const Node& node) { return node.is(kGather) ? node.input(1).shape().rank() : 1; }
int axes_in_operand(const Node& node) {
  return node.is(kScatter) ? node.input(1).shape().rank() : 1;
}

Value with_rank(const Value& is_live, int rank) {
  const int added = rank - is_live.shape().rank();
  if (added == 0) return is_live;
  std::vector<std::int64_t> sources(rank, kNewAxis);
  for (int axis = added; axis < rank; ++axis) sources[axis] = axis - added;
  return rearrange(is_live, std::move(sources));
}

// One where the mask is true, with the sizes of `like` along `count` axes from `first` on.
Value counts_along(const Value& is_live, const Value& like, int first, int count) {
  const Value mask =
      with_rank(is_live.empty() ? literal(like, 1, DType::kBool) : is_live, like.shape().rank());
  Extents sizes = extents(mask);
  std::copy_n(extents(like).begin() + first, count, sizes.begin() + first);
  Value counts = broadcast_to(cast(mask, DType::kFloat32), sizes);
  const std::int64_t total = counts.shape().element_count();
  if (!is_live.empty() || total == kDynamic || total > kMaxConstantCounts) return counts;
  return like.graph().constant(Array::copy(std::vector<float>(total, 1)).reshaped(counts.shape()));
}

// The last axes need not be reshaped if the mask is the same along them, and they fill the last
// axes of `to`.
Value reshaped_mask(const Value& is_live, const Value& from, const Value& to) {
  const Value mask = with_rank(is_live, from.shape().rank());
  Extents old_sizes = extents(from);
  Extents new_sizes = extents(to);
  int old_end = from.shape().rank();
  int new_end = to.shape().rank();
  std::int64_t old_tail = 1;
  std::int64_t new_tail = 1;
  while (true) {
    if (old_tail == new_tail) {
      std::fill(old_sizes.begin() + old_end, old_sizes.end(), Extent(1));
      std::fill(new_sizes.begin() + new_end, new_sizes.end(), Extent(1));
    }
    if (old_tail <= new_tail) {
      if (old_end == 0 || mask.shape()[old_end - 1] != 1 || from.shape()[old_end - 1] <= 0) break;
      old_tail *= from.shape()[--old_end];
    } else {
      if (new_end == 0 || to.shape()[new_end - 1] <= 0) break;
      new_tail *= to.shape()[--new_end];
    }
  }
  return reshape(broadcast_to(mask, old_sizes), new_sizes);
}

Value mask_of_sum(const Node& node, const Value& is_live) {
  const Value terms = value_of(node.input(0));
  Value mask = is_live;
  if (!mask.empty() && !mask.shape().is_scalar()) {
    mask = apply_op(kMax, {with_rank(mask, terms.shape().rank())}, node.attributes);
  }
  for (const std::int64_t axis : node.ints()) {
    if (terms.shape()[static_cast<int>(axis)] > 0) continue;
    const Value has_terms = size(terms, static_cast<int>(axis)) > 0;
    mask = mask.empty() ? has_terms : mask && has_terms;
  }
  return mask;
}

Value mask_of_concatenation(const Node& node, std::span<const Masked> tangents) {
  const auto is_whole = [](const Masked& part) {
    return !part.value.empty() && part.is_live.empty();
  };
  if (std::ranges::all_of(tangents, is_whole)) return {};
  const int rank = node.shape().rank();
  const int axis = axis_of(node);
  const bool varies_across = std::ranges::any_of(tangents, [&](const Masked& part) {
    return !is_uniform_along(part.is_live, rank, 0, axis) ||
           !is_uniform_along(part.is_live, rank, axis + 1, rank - axis - 1);
  });
  std::vector<Value> parts;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const Value like = value_of(node.input(i));
    const Value mask = tangents[i].is_live.empty()
                           ? literal(like, tangents[i].value.empty() ? 0 : 1, DType::kBool)
                           : tangents[i].is_live;
    parts.push_back(counts_along(mask, like, varies_across ? 0 : axis, varies_across ? rank : 1));
  }
  return apply_op(kConcatenate, parts, node.attributes) > 0;
}

const Node& part_at(const Node& node, std::size_t place) {
  return place == Rules::kResult ? node : node.input(place);
}

}  // namespace

bool is_cut(const Node& node) { return node.is(kSlice) || node.is(kGather); }

bool is_uniform_along(const Value& is_live, int rank, int first, int count) {
  if (is_live.empty()) return true;
  const int added = rank - is_live.shape().rank();
  for (int axis = std::max(first, added); axis < first + count; ++axis) {
    if (is_live.shape()[axis - added] != 1) return false;
  }
  return true;
}

Value use_counts(const Node& cut, const Value& is_live) {
  const Operation op{value_of(cut)};
  return cut.op->transpose(op, counts_along(is_live, op.output, axis_of(cut), axes_in_result(cut)),
                           0);
}

Value mask_of_operand(const Node& node, std::size_t operand, const Value& is_live) {
  if (is_live.empty() || is_live.shape().is_scalar()) return is_live;
  const Operation op{value_of(node)};
  const int rank = node.shape().rank();
  if (node.is(kSum)) return restore_axes(with_rank(is_live, rank), node.ints());
  if (node.is(kRearrange)) return node.op->transpose(op, with_rank(is_live, rank), 0);
  if (node.is(kReshape)) return reshaped_mask(is_live, op.output, op.input(0));
  // The others work along one axis.
  if (axes_in_operand(node) == 1 && is_uniform_along(is_live, rank, axis_of(node), 1)) {
    return is_live;
  }
  return node.op->transpose(op, counts_along(is_live, op.output, axis_of(node), 1), operand) > 0;
}

Value mask_of_result(const Node& node, std::span<const Masked> tangents) {
  const Value& is_live = tangents[0].is_live;
  if (node.is(kSum)) return mask_of_sum(node, is_live);
  if (node.is(kConcatenate)) return mask_of_concatenation(node, tangents);
  const bool leaves_gaps = node.is(kUnslice) || node.is(kScatter);
  if (!leaves_gaps && (is_live.empty() || is_live.shape().is_scalar() || node.is(kBroadcast))) {
    return is_live;
  }
  std::vector<Value> operands = inputs_of(node);
  const int rank = operands[0].shape().rank();
  if (node.is(kRearrange)) return apply_op(kRearrange, {with_rank(is_live, rank)}, node.attributes);
  if (node.is(kReshape)) return reshaped_mask(is_live, operands[0], value_of(node));
  // The others work along one axis.
  if (!leaves_gaps && axes_in_result(node) == 1 &&
      is_uniform_along(is_live, rank, axis_of(node), 1)) {
    return is_live;
  }
  operands[0] = counts_along(is_live, operands[0], axis_of(node), axes_in_operand(node));
  return apply_op(*node.op, operands, node.attributes) > 0;
}

Value coupled_mask(const Node& node, std::size_t from, const Value& is_live, std::size_t to) {
  if (is_live.empty() || is_live.shape().is_scalar()) return is_live;
  const Value aligned = with_rank(is_live, part_at(node, from).shape().rank());
  const Value mask =
      reduced_to(node.op->coupled({value_of(node)}, from, aligned, to), part_at(node, to).shape());
  return mask.shape().element_count() == 1 ? any(mask) : mask;
}

Value without_dead_factors(const Node& node, std::size_t from, const Value& is_live,
                           std::size_t kept) {
  std::vector<Value> operands = inputs_of(node);
  for (std::size_t i = 0; i < std::min(operands.size(), node.op->differentiable_operands); ++i) {
    if (i == kept) continue;
    // If nothing at all is live, the mask of the whole product says so.
    const Value is_used = coupled_mask(node, from, is_live, i);
    if (!is_used.empty() && !is_used.shape().is_scalar()) {
      operands[i] = select(is_used, operands[i], 0);
    }
  }
  return apply_op(*node.op, operands, node.attributes);
}

}  // namespace stitch::detail
