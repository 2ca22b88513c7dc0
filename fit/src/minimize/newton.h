#pragma once

#include "fit/src/minimize/local_model.h"
#include "fit/src/minimize/objective.h"

namespace stitch::fit::numeric {

/// Newton's method in a trust region, within limits. Given J'J for a Hessian, it is the method of
/// Levenberg and Marquardt.
///
/// Each trial costs one call of `Objective::hessian`. It keeps its memory from fit to fit, and
/// nothing else.
class Newton {
 public:
  /// Moves `point.x`, which is within `box`, to a minimum, and fills in the rest of `point`.
  ///
  /// The last step is shorter than the tolerance and is not evaluated: it corrects the position,
  /// value and gradient, but leaves the Hessian.
  Outcome minimize(Objective& objective, const Box& box, const StopRule& rule, Point& point);

 private:
  class Search;
  LocalModel model_;
  LocalModel trial_model_;
  Point trial_;
  Point corrected_;
};

/// How far rounding may move an objective of about this value.
double rounding_of(double value, const StopRule& rule);
/// Twice the rise of such an objective over one standard error: 1, or less for a close fit of
/// squares.
double unit_of(double value, const StopRule& rule);

}  // namespace stitch::fit::numeric
