#pragma once

#include "fit/src/inference/loss_objective.h"
#include "fit/src/minimize/newton.h"

namespace stitch::fit {

/// As `newton.minimize`, but a loss with many events is first minimised on ever larger subsamples.
/// Only passes over all events count as evaluations.
numeric::Outcome minimize_in_stages(numeric::Newton& newton, LossObjective& objective,
                                    const numeric::Box& box, const numeric::StopRule& rule,
                                    numeric::Point& point);

}  // namespace stitch::fit
