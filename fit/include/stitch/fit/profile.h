#pragma once

#include <stitch/fit/minimize.h>

#include <vector>

// The profile of a loss is its minimum over the other free parameters, less that of `best`, a
// converged fit of the same loss and data. These functions change no parameter. They throw
// ModelError if `best` is not such a fit, or a parameter is not one of the loss's.
//
// The curvature of a weighted loss does not give its errors. So, unless `best` has Hesse errors,
// the profile of weighted data is divided by the ratio of the sandwich variance to that from the
// Hessian. With scatter errors it is divided by the scatter. A rise of 1/2 then marks one standard
// deviation in intervals, scans and contours alike.

namespace stitch::fit {

struct IntervalOptions {
  double sigmas = 1;
  FitOptions fit;
};

/// The MINOS interval of a free parameter: where the profile has risen by sigmas^2 / 2.
[[nodiscard]] STITCH_API Interval profile_interval(const Loss& loss, const FitResult& best,
                                                   const Parameter& parameter,
                                                   const IntervalOptions& options = {});

struct ScanPoint {
  double value = 0;
  /// Negative if the scan has found a lower minimum; infinite where the loss is not finite.
  double delta_nll = 0;
  bool converged = false;
};

/// The profile at each of `values`, in their order. The parameter may be a fixed one.
/// Throws ModelError for a value beyond its limits.
[[nodiscard]] STITCH_API std::vector<ScanPoint> scan(const Loss& loss, const FitResult& best,
                                                     const Parameter& parameter,
                                                     const std::vector<double>& values,
                                                     const FitOptions& options = {});

struct ContourPoint {
  double x = 0;
  double y = 0;
  /// Whether a limit of `x` or `y` cuts the region off here, below the level.
  bool at_limit = false;
  bool converged = false;
};

struct ContourOptions {
  /// The probability that the region holds both parameters. The default is that of one sigma.
  double coverage = 0.6826894921370859;
  std::size_t count = 48;
  FitOptions fit;
};

/// `count` points, in order and anticlockwise, around the region of two free parameters that holds
/// the best fit. On them the profile has risen by -log(1 - coverage), or a limit is reached.
///
/// The region may have any shape. The points include its corners and its extremes in `x` and `y`,
/// and lie closer where the outline bends. Those of a ring go on clockwise around its hole.
/// Throws ModelError if nothing bounds the region, or its outline cannot be followed.
[[nodiscard]] STITCH_API std::vector<ContourPoint> contour(const Loss& loss, const FitResult& best,
                                                           const Parameter& x, const Parameter& y,
                                                           const ContourOptions& options = {});

}  // namespace stitch::fit
