#pragma once

#include "executor/src/cuda/loops/totals.h"
#include "executor/src/run/loop_sizes.h"

namespace stitch::detail::cuda {

/// The part of a loop that one kernel computes. All its reductions run over the same axes.
struct Pass {
  std::array<bool, Shape::kMaxRank> is_reduced{};
  /// Instructions of the loop. Reductions of one kind are neighbours.
  std::vector<std::uint32_t> reductions;
  /// With the stores, and all that both need, in order.
  std::vector<std::uint32_t> instructions;
  /// Whether the reductions give scalars.
  bool is_total = false;
  /// Whether threads add their few terms to float64 sums without compensation.
  bool adds_plainly = false;
};

/// One pass, unless the loop reduces over different axes or has more sums than a thread has
/// registers for.
std::vector<Pass> split_into_passes(const LoopPlan& loop);

/// How a pass of known sizes walks through memory.
struct Walk : MergedAxes {
  Walk(const LoopPlan& loop, const Pass& pass, const Strides& domain,
       std::span<const Shape> shapes);

  /// The axes that are kept come first, and then those that are reduced.
  int kept_rank = 0;
  std::int64_t elements = 1;
  std::int64_t terms = 1;
  Teams teams;

  /// Whether the two need the same kernel, which knows ranks and the strides that are 0 or 1.
  [[nodiscard]] bool has_form_of(const Walk& other) const;
};

}  // namespace stitch::detail::cuda
