#pragma once

#include <stitch/fit/minimize.h>

#include <optional>
#include <span>
#include <vector>

#include "fit/src/solve/curvature.h"
#include "fit/src/solve/newton.h"
#include "fit/src/solve/search/breaks.h"

namespace stitch::fit::numeric {

/// What stays the same for all descents of one search.
struct Problem {
  Objective& objective;
  std::span<const Trait> traits;
  StopRule rule;
  Newton& newton;
  /// What takes the first steps; not kAuto. Newton's method on the exact Hessian takes the last.
  Method method = Method::kNewton;
  /// False if L-BFGS is to take the last steps too, so that no Hessian is ever computed.
  bool has_hessian = true;
  /// Whether to keep behind the objective's barrier even where it would be valid without.
  bool stays_inside = false;
};

/// Where a descent has ended.
struct Solution : Outcome {
  Iterate point;
  double initial_value = 0;
  /// By rising parameter.
  std::vector<Break> breaks;
  /// Whether it lies on the boundary of where the objective is valid. The Hessian is then that with
  /// a barrier of one unit, as with a weaker one errors across the boundary would vanish.
  bool is_on_boundary = false;
  /// Set by `curvature_of`.
  std::optional<Curvature> curvature;

  [[nodiscard]] bool converged() const { return stop == Stop::kConverged; }
  /// `box`, with the parameters that have breaks held at their values here.
  [[nodiscard]] Box smooth_part(Box box) const {
    for (const Break& one : breaks) box.hold(one.parameter, point.x[one.parameter]);
    return box;
  }
};

/// Goes from `end.point.x`, which is within `box`, to the local minimum below it, and fills in
/// `end`: first in the amplitudes, then in all parameters, without derivatives in those that have
/// breaks, and again behind a barrier if the minimum is not valid.
void descend(const Problem& problem, const Box& box, Solution& end);

/// `solution.curvature`, which is computed on first use. The solution has converged with a Hessian.
/// Parameters with breaks count as held.
const Curvature& curvature_of(const Problem& problem, const Box& box, Solution& solution);

}  // namespace stitch::fit::numeric
