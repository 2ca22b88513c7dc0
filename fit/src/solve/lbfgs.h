#pragma once

#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// Moves `point`, which is within `box` and has its value and gradient, to a minimum by NLopt's
/// L-BFGS. Memory is linear in the number of parameters.
Outcome minimize_lbfgs(Objective& objective, const Box& box, const StopRule& rule, Iterate& point);

}  // namespace stitch::fit::numeric
