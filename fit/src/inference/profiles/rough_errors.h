#pragma once

#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// What the profile of a loss says of a parameter with breaks.
struct RoughError {
  /// In `Fitter::free`.
  std::size_t position = 0;
  /// How all free parameters move over its standard error, while those with breaks that come before
  /// it are held. The covariance is that with all such parameters held, plus the outer product of
  /// each of these. Empty if the profile gives no error.
  std::vector<double> move;
  /// Twice the rise of the loss over that error.
  double scale = 1;
};

/// At the fitter's last minimum, for the parameters that are not on a limit. The fitter is left as
/// it was.
std::vector<RoughError> rough_errors(Fitter& fitter, ErrorMethod errors);

}  // namespace stitch::fit
