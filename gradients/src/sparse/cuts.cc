#include "gradients/src/sparse/cuts.h"

#include <stitch/ops/logic.h>

#include <algorithm>

#include "gradients/src/moved_masks.h"
#include "gradients/src/sparse/sparse_sum.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"

namespace stitch::detail {
namespace {

int axis_of(const Cut& cut) { return static_cast<int>(cut.node->ints()[0]); }

Value is_live(const Cut& cut) {
  return cut.cotangent.mask == nullptr ? Value() : cut.cotangent.mask->is_live;
}

// Whether all cut one axis under one mask, which fits the whole array as well as its parts.
bool share_mask(std::span<const Cut> cuts) {
  return std::ranges::all_of(cuts, [&](const Cut& cut) {
    const int rank = cut.node->shape().rank();
    return cut.cotangent.mask == cuts[0].cotangent.mask && axis_of(cut) == axis_of(cuts[0]) &&
           (is_live(cut).empty() || is_live(cut).shape().is_scalar() ||
            (rank == cut.node->input(0).shape().rank() &&
             is_uniform_along(is_live(cut), rank, axis_of(cut), 1)));
  });
}

// An array that is merely split, as most are, needs no mask.
bool slices_cover_axis(std::span<const Cut> cuts) {
  const std::int64_t size = cuts[0].node->input(0).shape()[axis_of(cuts[0])];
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
  std::vector<Value> terms;
  for (const auto& [node, cotangent] : cuts) {
    terms.push_back(node->op->transpose({value_of(*node)}, unmasked(cotangent), 0));
  }
  return {sparse_sum(terms), keep_mask ? mask_of_reads(cuts, masks) : nullptr, true};
}

}  // namespace stitch::detail
