#pragma once

#include <stitch/graph/value.h>

namespace stitch::fit {

/// The first candidates for cuts have these meanings. An infinite end is given as such.
enum Candidate : std::uint8_t {
  kLowerEnd,
  kUpperEnd,
  kOrigin,  ///< Stands in where no other is finite.
  kFirstInner,
};

struct SortedCuts {
  Value cuts;
  /// The most slots that any row could fill.
  Value demand;
};

/// Sorts the candidates within the ends, along the last axis, into as many slots as `slots` has
/// elements. The first and the last cut are the ends, if those are finite, and the last is repeated
/// to fill the slots. Of candidates that coincide, or are too many, the earlier ones are kept.
SortedCuts sort_cuts(const Value& candidates, const Value& slots);

}  // namespace stitch::fit
