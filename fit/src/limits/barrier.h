#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit::limits {

/// A minimum, and what `minimize` would say about it.
struct Fit {
  Minimum minimum;
  std::vector<std::string> warnings;
};

/// Fits on the condition that no yield is negative, whether or not the data have events there.
///
/// Such a minimum often lies on the edge where an empty bin or region expects nothing. That edge
/// moves with every parameter, so limits cannot describe it. This is an interior-point method: a
/// small multiple of Asimov data is added to the data, whose terms -w log(yield) are a logarithmic
/// barrier, and the multiple shrinks from fit to fit until it no longer matters.
class Barrier {
 public:
  /// Runs one fit on the evaluator's present data. Only the first is asked for its warnings, as the
  /// Hessians of the others are dominated by the barrier.
  using Stage = std::function<Fit(std::span<const double> start, bool wants_warnings)>;

  /// `inside` has values of all parameters at which both signal and background are present.
  explicit Barrier(std::vector<double> inside) : inside_(std::move(inside)) {}

  [[nodiscard]] const std::vector<double>& inside() const { return inside_; }

  /// Makes the Asimov data, unless that has been done. After it, threads may share the barrier.
  void prepare(Evaluator& evaluator);

  /// The minimum for the evaluator's present data. Empty if the model cannot be simulated at
  /// `inside`.
  std::optional<Fit> minimize(Evaluator& evaluator, std::span<const double> start,
                              const Stage& stage);

 private:
  std::vector<double> inside_;
  std::optional<LossData> events_;
  bool is_prepared_ = false;
};

}  // namespace stitch::fit::limits
