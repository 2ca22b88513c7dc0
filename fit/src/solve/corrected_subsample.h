#pragma once

#include "fit/src/solve/descent.h"

// With many events, most of Newton's steps are spent on the curvature changing along the way, which
// a subsample shows as well as all events do. What a subsample gets wrong is nearly a quadratic. So
// after each pass over all events, the subsample's loss plus that quadratic is minimised. This is
// the defect correction of multigrid methods, and the estimator of SVRG.

namespace stitch::fit::numeric {

struct Approach {
  /// At the point that was given.
  double initial_value = 0;
  /// The lowest point reached, with its derivatives. If the last step was so short that the
  /// corrected subsample is as good as all events there, they are those of the former.
  Iterate point;
};

/// Moves from `x` towards the minimum of `problem`, for as long as the corrected `subsample`
/// predicts its decrease and shows no suspect component. `start` is the user's.
Approach approach_by_subsample(const Problem& problem, const Problem& subsample, const Box& box,
                               const std::vector<double>& x, std::span<const double> start);

}  // namespace stitch::fit::numeric
