#pragma once

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// How the warning starts that a fit has been kept from making a density or a yield negative.
inline constexpr std::string_view kOnBoundary = "The fit has ended where the model touches zero";
/// And that it has a flat direction.
inline constexpr std::string_view kSingular = "The Hessian is singular";

/// The fitter's last minimum, with its errors and all that is wrong with it.
FitResult make_report(Fitter& fitter, const Minimum& minimum, ErrorMethod errors);

}  // namespace stitch::fit
