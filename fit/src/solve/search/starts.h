#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fit/src/solve/descent.h"

// Further starts for a search. Each is drawn either from a parameter's whole range, or from around
// the user's start at all scales, as its limits may be far wider than what is plausible.

namespace stitch::fit::numeric {

/// `base` with other values for `shapes`: those of the user's `start`, and then points that fill
/// the space evenly, `count` in all.
std::vector<std::vector<double>> even_starts(const Box& box, std::span<const double> start,
                                             std::span<const double> base,
                                             std::span<const std::size_t> shapes,
                                             std::size_t count);

/// Start `number` of `seed`, in which all free parameters are drawn. The objective is finite there
/// if it is at `start`.
std::vector<double> random_start(const Problem& problem, const Box& box,
                                 std::span<const double> start, std::uint64_t seed,
                                 std::uint64_t number);

}  // namespace stitch::fit::numeric
