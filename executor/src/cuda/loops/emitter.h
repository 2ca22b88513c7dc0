#pragma once

#include "executor/src/cuda/loops/passes.h"

namespace stitch::detail::cuda {

/// One number that a pass's kernel is told at each launch.
struct Word {
  enum class Kind : std::uint8_t {
    kElements,
    kTerms,
    kLanes,
    kSplits,
    kFaultClaim,
    kFaultReport,
    kExtent,  ///< Of the axis.
    // The rest are of the argument.
    kStride,
    kAddress,  ///< Of the first element that the walk meets. For an index, its first value.
    kScalar,
    kTableSize,
    kTableNode,
    kTarget,  ///< Where a reduction's totals go; see write_total in the prelude.
  };

  Kind kind;
  std::uint32_t argument = 0;
  int axis = 0;
  auto operator<=>(const Word&) const = default;
};

struct EmittedPass {
  std::string source;
  /// The kernel's arguments. If there are more than kMaxWords, it takes a pointer to them instead.
  std::vector<Word> words;
};

/// The kernel serves every walk of this one's form.
EmittedPass emit(const LoopPlan& loop, const Pass& pass, const Walk& walk);

}  // namespace stitch::detail::cuda
