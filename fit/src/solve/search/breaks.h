#pragma once

#include <vector>

#include "fit/src/solve/objective.h"

// Finding the parameters in which an objective is not smooth, and searching in them. Between two
// points of a smooth function, the derivatives at both predict the change of the value and of the
// gradient, with an error that vanishes as the points close in. Across a jump of either, the error
// remains.

namespace stitch::fit::numeric {

/// A parameter in which the objective is not smooth near a point.
struct Break {
  std::size_t parameter = 0;
  /// Whether the value itself jumps or ends, and not only the gradient.
  bool is_jump = false;
};

/// Which of `suspects` have a break within a few standard errors of `point`, which has a
/// Hessian. A smooth objective takes about ten evaluations, however many suspects there are.
std::vector<Break> breaks_near(Objective& objective, const Box& box, const StopRule& rule,
                               const Iterate& point, std::vector<std::size_t> suspects);

/// Those of all parameters that have a break within `reach` standard errors of `point`, which is a
/// small fraction. The end of the objective's domain is not counted. It takes two evaluations.
std::vector<Break> breaks_at(Objective& objective, const Box& box, const StopRule& rule,
                             const Iterate& point, double reach);

/// A standard error of parameter `i` with all others held, or a guess where it has no curvature.
double standard_step(const Iterate& point, const Box& box, const StopRule& rule, std::size_t i);

/// Lowers the objective in the parameters `nonsmooth`, by its values alone. The others follow along
/// the tangents that the Hessian of `point` gives. It changes `point.x` only, and returns the
/// value there.
double direct_search(Objective& objective, std::span<const Trait> traits, const Box& box,
                     const StopRule& rule, std::span<const std::size_t> nonsmooth, Iterate& point);

}  // namespace stitch::fit::numeric
