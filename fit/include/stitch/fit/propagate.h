#pragma once

#include <stitch/fit/result.h>

#include <vector>

// Linear propagation of a fit's covariance, with exact derivatives.
//
// Parameters take their values from the result, by name. Those that it does not have keep their
// current values; they, fixed ones and those at a limit count as exact. These functions throw
// ModelError if the result has no errors, or a quantity depends on an observable or on a parameter
// that the fit had split. If the fit kept errors but no covariance, they also throw as soon as two
// of its free parameters are involved.

namespace stitch::fit {

struct Estimate {
  double value = 0;
  /// Infinite if the quantity changes along a flat direction of the fit. NaN if its only free
  /// parameters are at their limits.
  double error = 0;
};

[[nodiscard]] STITCH_API Estimate propagate(const FitResult& result, const Quantity& quantity);
/// The same for each element of an array, row by row.
[[nodiscard]] STITCH_API std::vector<Estimate> propagate_elements(const FitResult& result,
                                                                  const Quantity& array);

/// The covariance of `quantities`, row by row. It is NaN for those without a finite error. An
/// array stands for its elements.
[[nodiscard]] STITCH_API std::vector<double> propagate_covariance(
    const FitResult& result, const std::vector<Quantity>& quantities);

}  // namespace stitch::fit
