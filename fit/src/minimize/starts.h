#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fit/src/minimize/doubts.h"

// Further starts for a search. Each is drawn either from a parameter's whole range, or from around
// the user's start at all scales, as its limits may be far wider than what is plausible.

namespace stitch::fit::numeric {

/// A start, and the value that the objective is expected to reach from it in the amplitudes alone.
struct Candidate {
  std::vector<double> x;
  double estimate = 0;
};

/// `base` with other shapes for `component`, the most promising first. They are the user's `start`
/// and then points that fill the space evenly, the same for every fit. Each costs one evaluation.
std::vector<Candidate> survey(const Problem& problem, const Box& box, std::span<const double> start,
                              std::span<const double> base, const Component& component);

/// Start `number` of `seed`, in which all free parameters are drawn. The objective is finite there
/// if it is at `start`.
std::vector<double> random_start(const Problem& problem, const Box& box,
                                 std::span<const double> start, std::uint64_t seed,
                                 std::uint64_t number);

}  // namespace stitch::fit::numeric
