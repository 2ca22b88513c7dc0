#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "fit/src/solve/search/doubts.h"

namespace stitch::fit::numeric {

/// The lowest minimum that a search has reached or, if it has reached none, the end of its first
/// descent.
struct Solution : LocalMinimum {
  /// Set if the search has needed it.
  std::optional<Curvature> curvature;
  /// Whether evaluations ran out while there were still starts to try.
  bool is_cut_short = false;
};

/// One descent, and further ones wherever its end is in doubt. It keeps only its memory from search
/// to search.
class Search {
 public:
  /// Descends from `solution.point.x`, and fills in `solution`.
  void descend(const Problem& problem, const Box& box, Solution& solution);
  /// Goes on from there, with `random_starts` further starts of `seed`, the model's alternatives
  /// and the doubtful components. `start` is the user's, within `box`.
  void restart(const Problem& problem, const Box& box, std::span<const double> start,
               int random_starts, std::uint64_t seed, Solution& solution);

 private:
  class Restarts;
  Descent descent_;
  LocalMinimum trial_;
};

/// `solution.curvature`, which is worked out if need be. The solution has converged with a Hessian.
/// Parameters with breaks count as held.
const Curvature& curvature_of(const Problem& problem, const Box& box, Solution& solution);

}  // namespace stitch::fit::numeric
