#pragma once

#include "fit/src/model/probe.h"
#include "fit/src/model/random.h"

namespace stitch::fit {

/// Draws the one observable of `density` for each row of conditions, by bisecting its distribution
/// function within `reach`. That takes some sixty integrals for each row, however narrow a peak is.
std::vector<double> draw_by_inversion(const detail::DensityNode& density,
                                      const ParameterValues& values, Range reach, Columns given,
                                      Random& random);

}  // namespace stitch::fit
