#pragma once

#include "control/src/loops/loop.h"

namespace stitch::detail {

/// A step of the backward loop, and the sequences that the forward loop has recorded for it.
struct RecordedTrips {
  Trace backward;
  Values sequences;
};

/// The last parameters of `backward` stand for the entries and the state of a forward trip. In the
/// result, those for the state have given way to one for each recorded sequence.
///
/// A state is recorded only if it is read. Where just a few of its elements are, those are recorded
/// in its place, so that a sweep over a long array takes memory in proportion to its trips.
RecordedTrips record_trips(const LoopParts& loop, const LoopInputs& forward,
                           const Values& constants, const Trace& backward);

}  // namespace stitch::detail
