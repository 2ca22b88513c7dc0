#include "gradients/src/sparse/cuts.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <map>

#include "gradients/src/moved_masks.h"
#include "graph/src/node.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"

namespace stitch::detail {
namespace {

// A longer slice is cheaper to copy than to index.
constexpr std::int64_t kMaxIndexedSlice = 16;

int axis_of(const Node& node) { return static_cast<int>(node.ints()[0]); }

Value scatter_slices(const std::vector<Value>& terms, int axis) {
  std::vector<Value> updates;
  std::vector<std::int64_t> indices;
  for (const Value& term : terms) {
    const SliceRange range(node_of(term).ints(), term.shape()[axis]);
    for (std::int64_t i = 0; i < range.count; ++i) indices.push_back(range.start + i * range.step);
    updates.push_back(input_of(term, 0));
  }
  return scatter(concatenate(updates, axis), terms[0].graph().constant(Array::copy(indices)),
                 input_of(terms[0], 1), axis);
}

Value join_scatters(const std::vector<Value>& terms, int axis) {
  std::vector<Value> updates;
  std::vector<Value> indices;
  for (const Value& term : terms) {
    indices.push_back(flatten(input_of(term, 1)));
    Extents sizes = extents(term);
    sizes[axis] = extents(indices.back())[0];
    updates.push_back(reshape(input_of(term, 0), sizes));
  }
  return scatter(concatenate(updates, axis), concatenate(indices), input_of(terms[0], 2), axis);
}

// Whether a cotangent is a few entries in an array of zeros.
bool is_sparse(const Value& cotangent) {
  const Node& node = node_of(cotangent);
  // A node that a user holds may be fed, and must not be taken apart.
  if (!node.is_internal) return false;
  if (node.is(kScatter)) return true;
  if (!node.is(kUnslice) || node.shape()[axis_of(node)] == kDynamic) return false;
  return SliceRange(node.ints(), node.shape()[axis_of(node)]).count <= kMaxIndexedSlice;
}

/// Adds cotangents of one node. Those that are a few entries along the same axis become a single
/// scatter, so the cost follows the number of entries, however large the array and however many the
/// terms.
Value sparse_sum(const std::vector<Value>& terms) {
  std::map<std::pair<int, bool>, std::vector<Value>> groups;
  Value total;
  for (const Value& term : terms) {
    if (is_sparse(term)) {
      groups[{axis_of(node_of(term)), node_of(term).is(kScatter)}].push_back(term);
    } else {
      total = plus(total, term);
    }
  }
  for (const auto& [kind, group] : groups) {
    const auto [axis, are_scatters] = kind;
    const auto join = are_scatters ? join_scatters : scatter_slices;
    total = plus(total, group.size() == 1 ? group[0] : join(group, axis));
  }
  return total;
}

Value is_live(const Cut& cut) {
  return cut.cotangent.mask == nullptr ? Value() : cut.cotangent.mask->is_live;
}

// Whether all cut one axis under one mask, which fits the whole array as well as its parts.
bool share_mask(std::span<const Cut> cuts) {
  return std::ranges::all_of(cuts, [&](const Cut& cut) {
    const int rank = cut.node->shape().rank();
    return cut.cotangent.mask == cuts[0].cotangent.mask &&
           axis_of(*cut.node) == axis_of(*cuts[0].node) &&
           (is_live(cut).empty() || is_live(cut).shape().is_scalar() ||
            (rank == cut.node->input(0).shape().rank() &&
             is_uniform_along(is_live(cut), rank, axis_of(*cut.node), 1)));
  });
}

// An array that is merely split, as most are, needs no mask.
bool slices_cover_axis(std::span<const Cut> cuts) {
  const std::int64_t size = cuts[0].node->input(0).shape()[axis_of(*cuts[0].node)];
  if (size == kDynamic) return false;
  std::vector<SliceRange> ranges;
  std::int64_t total = 0;
  for (const Cut& cut : cuts) {
    if (cut.node->is(kSlice)) total += ranges.emplace_back(cut.node->ints(), size).count;
  }
  if (total < size) return false;
  std::vector<bool> is_read(size);
  for (const SliceRange& range : ranges) {
    for (std::int64_t i = 0; i < range.count; ++i) is_read[range.start + i * range.step] = true;
  }
  return std::ranges::count(is_read, false) == 0;
}

const Mask* mask_of_reads(std::span<const Cut> cuts, Masks& masks) {
  const bool is_shared = share_mask(cuts);
  const Mask* shared = is_shared ? cuts[0].cotangent.mask : nullptr;
  if (is_shared && slices_cover_axis(cuts)) return shared;

  std::map<std::vector<Dim>, std::vector<Value>> counts_by_shape;
  for (const Cut& cut : cuts) {
    const Value counts = use_counts(*cut.node, is_shared ? Value() : is_live(cut));
    counts_by_shape[copy_dims(counts.shape())].push_back(counts);
  }
  Value is_read;
  for (const auto& [shape, counts] : counts_by_shape) {
    const Value by_these = sparse_sum(counts) > 0;
    is_read = is_read.empty() ? by_these : is_read || by_these;
  }
  return masks.narrowed(shared, is_read);
}

}  // namespace

Derivative cotangent_from_cuts(std::span<const Cut> cuts, Masks& masks, bool keep_mask) {
  const Values terms = transformed(cuts, [](const Cut& cut) {
    return cut.node->op->transpose({value_of(*cut.node)}, unmasked(cut.cotangent), 0);
  });
  return {sparse_sum(terms), keep_mask ? mask_of_reads(cuts, masks) : nullptr, true};
}

}  // namespace stitch::detail
