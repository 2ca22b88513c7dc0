#pragma once

#include <stitch/fit/result.h>

#include <cstdint>

namespace stitch::fit {

struct GoodnessOfFit {
  /// Twice the log-likelihood ratio of a model that predicts every measurement exactly to this one.
  /// A bin of weighted events adds its squared pull.
  double chi_squared = 0;
  /// Bins, rows and constraints, less the parameters that the fit determined.
  std::int64_t degrees_of_freedom = 0;
  /// The probability of a worse fit; from toys if bins are sparse. NaN without degrees of freedom.
  double p_value = 0;
};

/// How well `loss` is described by the values in `best`, taken by name. No parameter is changed.
///
/// Throws ModelError if the fit failed, or the loss has an unbinned or a custom part. To judge an
/// unbinned fit, pass `binned_nll` of its model and a histogram of its events. It also throws if
/// bins are sparse and the p-value depends on whether a constrained array holds random effects.
[[nodiscard]] STITCH_API GoodnessOfFit goodness_of_fit(const Loss& loss, const FitResult& best);

}  // namespace stitch::fit
