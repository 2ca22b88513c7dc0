#pragma once

#include <stitch/fit/limits.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fit/src/inference/limits/ratios.h"

namespace stitch::fit::limits {

/// The fits that all tests of one signal need: to the real data, and to Asimov data.
class Profiler {
 public:
  /// The Asimov data are those of the best fit with the signal at `asimov_signal`.
  Profiler(const Loss& loss, const Parameter& signal, TestStatistic statistic, double asimov_signal,
           const FitOptions& options);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  [[nodiscard]] const Loss& loss() const { return loss_; }
  [[nodiscard]] const Ratios::Settings& settings() const { return settings_; }
  /// A positive value that the model allows, and that no earlier fit has changed.
  [[nodiscard]] double typical_signal() const { return inside_[settings_.signal]; }
  /// Values of all parameters with such a signal.
  [[nodiscard]] std::span<const double> inside() const { return inside_; }

  /// Each puts its data into the evaluator, so a result serves until the other is called.
  Ratios& observed();
  Ratios& asimov();
  Evaluator& evaluator() { return evaluator_; }

  [[nodiscard]] bool has_failed() const;
  /// Adds a sentence for each fit that has failed, and returns whether none has. Then it adds, once
  /// each, the warnings of the fits behind a result for these values of the signal. The fits that a
  /// search has only passed through are left out.
  bool report(std::span<const double> values, std::vector<std::string>& warnings) const;

 private:
  Loss loss_;
  Parameter signal_;
  Evaluator evaluator_;
  Ratios::Settings settings_;
  double asimov_signal_;
  Fitter fitter_;
  std::vector<double> inside_;
  Ratios observed_;
  std::optional<Ratios> asimov_;
  LossData asimov_data_;
  bool has_asimov_data_ = false;
};

}  // namespace stitch::fit::limits
