#pragma once

#include <stitch/fit/splines.h>

#include <vector>

#include "fit/src/model/description.h"

namespace stitch::fit {

/// The density of one smoothed histogram of one axis, or of several that are morphed. Its arguments
/// are x, and with several histograms the parameter, which has a value for each.
Density make_line_template(DensityDescription description, const std::vector<Histogram>& histograms,
                           int order, std::vector<double> values = {},
                           Morphing morphing = Morphing::kVertical);

}  // namespace stitch::fit
