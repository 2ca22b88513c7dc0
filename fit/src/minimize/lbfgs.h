#pragma once

#include "fit/src/minimize/objective.h"

namespace stitch::fit::numeric {

/// Moves `point.x`, which is within `box`, to a minimum by NLopt's L-BFGS, and fills in its value
/// and gradient. Memory is linear in the number of parameters.
Outcome minimize_lbfgs(Objective& objective, const Box& box, const StopRule& rule, Point& point);

}  // namespace stitch::fit::numeric
