#pragma once

#include "fit/src/minimize/newton.h"

namespace stitch::fit::numeric {

/// Continues a search that has stalled, if that is because the slope in some parameters jumps from
/// falling to rising, as that of |x| does. Those are held while the others go on. If it converges
/// so, the outcome lists them.
Outcome continue_along_kinks(Outcome outcome, Newton& newton, Objective& objective, const Box& box,
                             StopRule rule, Point& point);

}  // namespace stitch::fit::numeric
