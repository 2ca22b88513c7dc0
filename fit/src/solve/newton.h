#pragma once

#include "fit/src/solve/local_model.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// Newton's method in a trust region, within limits. With `HessianKind::kGaussNewton` it is the
/// method of Levenberg and Marquardt.
///
/// Each trial costs one `Objective::evaluate`. It keeps its memory from fit to fit, and nothing
/// else.
class Newton {
 public:
  /// Moves `point`, which is within `box` and has been evaluated with these `curvatures`, to a
  /// minimum.
  ///
  /// The last step is shorter than the tolerance and is not evaluated: it corrects the position,
  /// value and gradient, but leaves the Hessian.
  Outcome minimize(Objective& objective, const Box& box, const StopRule& rule, Iterate& point,
                   HessianKind kind = HessianKind::kExact);

 private:
  class Run;
  LocalModel model_;
  LocalModel trial_model_;
  Iterate trial_;
  Iterate corrected_;
  std::vector<std::size_t> movable_;
};

/// Whether the value is finite, and the derivatives in the parameters that can move.
bool is_usable(const Iterate& point, const Box& box);

/// Evaluates `point`. A start on a limit, such as a yield of zero, is often just outside the
/// objective's domain, and is then moved a little way in. Returns the value before that.
double evaluate_start(Objective& objective, const Box& box, Iterate& point,
                      HessianKind kind = HessianKind::kExact);

}  // namespace stitch::fit::numeric
