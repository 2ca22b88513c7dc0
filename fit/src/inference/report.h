#pragma once

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// The fitter's last minimum, with its errors and all that is wrong with it.
FitResult make_report(Fitter& fitter, const Minimum& minimum, ErrorMethod errors);

}  // namespace stitch::fit
