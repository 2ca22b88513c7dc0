#pragma once

#include <span>

#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// Lowers the objective in the parameters `rough`, by its values alone. The others follow along
/// the tangents that the Hessian of `point` gives. It changes `point.x` only, and returns the
/// value there.
double direct_search(Objective& objective, std::span<const Trait> traits, const Box& box,
                     const StopRule& rule, std::span<const std::size_t> rough, Point& point);

}  // namespace stitch::fit::numeric
