#pragma once

#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// Completes a covariance that holds the parameters with breaks, at the fitter's last minimum. Their
/// errors, and how the others follow them, come from the profile of the loss. One whose profile
/// gives no error is marked in `is_held`. The fitter is left as it was.
void add_rough_errors(Fitter& fitter, ErrorMethod errors, std::vector<double>& covariance,
                      std::vector<bool>& is_held);

}  // namespace stitch::fit
