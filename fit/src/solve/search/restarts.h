#pragma once

#include "fit/src/solve/descent.h"

namespace stitch::fit::numeric {

/// Replaces `best`, the end of the descent from `start`, by any lower minimum that further descents
/// reach: from `random_starts` starts of `seed`, the model's alternatives and the suspect
/// components. Returns false if evaluations ran out while there were still starts to try.
bool restart(const Problem& problem, const Box& box, std::span<const double> start,
             int random_starts, std::uint64_t seed, Solution& best);

}  // namespace stitch::fit::numeric
