#pragma once

#include <stitch/fit/limits.h>

#include <span>
#include <string>
#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit::limits {

/// Profile likelihood ratios in the signal, on the data that a fitter's evaluator has at the time.
class Ratios {
 public:
  /// Makes the free fit, from `start`, with the signal in `range`.
  Ratios(Fitter& fitter, std::size_t signal, Range range, std::span<const double> start);

  [[nodiscard]] const Minimum& best() const { return best_; }
  /// The best fit with the signal held at `value`. If it is below `best`, that is fitted again.
  const Minimum& held_at(double value);
  /// Twice the rise of the loss at `value`; 0 if the fitted signal is above it.
  double exclusion(double value);
  /// Twice the rise of the loss at 0; 0 if the fitted signal is below that.
  double discovery();

  /// A clause for each fit that failed.
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  double twice_the_rise(double value);
  void refit_if_below_best(const Minimum& held);

  Fitter& fitter_;
  std::size_t signal_;
  double lowest_signal_;
  std::vector<double> start_;
  Minimum best_;
  std::vector<Minimum> held_;
  std::vector<std::string> failures_;
  bool has_given_ratio_ = false;
};

/// The fits that all tests of one signal need: to the real data, and to Asimov data.
class Profiler {
 public:
  /// `lowest` bounds the fitted signal from below, besides its own limit. The Asimov data are those
  /// of the best fit with the signal at `asimov_signal`.
  Profiler(const Loss& loss, const Parameter& signal, double lowest, double asimov_signal,
           const FitOptions& options);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  [[nodiscard]] const Loss& loss() const { return loss_; }
  [[nodiscard]] std::size_t signal() const { return signal_; }
  [[nodiscard]] Range range() const { return range_; }

  /// Each puts its data into the evaluator, so a result serves until the other is called.
  Ratios& observed();
  Ratios& asimov();

  /// Adds a sentence for each fit that has failed, and returns whether none has.
  bool report(std::vector<std::string>& warnings) const;

 private:
  Loss loss_;
  Evaluator evaluator_;
  std::size_t signal_;
  Range range_;
  double asimov_signal_;
  Fitter fitter_;
  Ratios observed_;
  std::optional<Ratios> asimov_;
  LossData asimov_data_;
  bool has_asimov_data_ = false;
};

}  // namespace stitch::fit::limits
