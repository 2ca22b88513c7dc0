#pragma once

#include <stitch/fit/limits.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fit/src/inference/limits/ratios.h"

namespace stitch::fit::limits {

/// Counts the toys of one test, over all its ensembles.
struct ToyCount {
  std::uint64_t done = 0;
  /// An estimate for `HypothesisOptions::progress`, which rises if it proves too low.
  std::uint64_t total = 0;
  std::uint64_t failed = 0;

  using Progress = std::function<bool(std::uint64_t done, std::uint64_t total)>;
  /// For the next ensemble: it tells `progress` of all toys. Both must outlive it.
  [[nodiscard]] Progress reporting_to(const Progress& progress) const;
};

/// `loss` itself. Throws ModelError if the options contradict each other or are out of range, or if
/// events have weights, which scale a likelihood ratio by an unknown factor.
Loss testable(const Loss& loss, const HypothesisOptions& options);

/// The values that the user has stated, as an earlier fit may have left the parameters on an edge
/// of the domain.
std::vector<double> stated_values(const Evaluator& evaluator);

/// The fits that all tests of one signal need: to the real data, and to Asimov data.
class TestFits {
 public:
  /// The Asimov data are those of the best fit with the signal at `asimov_signal`. Throws as
  /// `testable` does.
  TestFits(const Loss& loss, const Parameter& signal, TestStatistic statistic, double asimov_signal,
           const HypothesisOptions& options);
  TestFits(const TestFits&) = delete;
  TestFits& operator=(const TestFits&) = delete;

  [[nodiscard]] const Ratios::Settings& settings() const { return settings_; }
  /// Values of all parameters with a positive signal that the model allows, and that no earlier fit
  /// has changed.
  [[nodiscard]] std::span<const double> inside() const { return inside_; }

  /// Each puts its data into the evaluator, so a result serves until the other is called.
  Ratios& observed();
  Ratios& asimov();
  /// As those of Ratios, for both.
  void set_following(bool is_following) {
    observed_.set_following(is_following);
    if (asimov_) asimov_->set_following(is_following);
  }
  void forget_rough_fits() {
    observed_.forget_rough_fits();
    if (asimov_) asimov_->forget_rough_fits();
  }
  Evaluator& evaluator() { return evaluator_; }

  [[nodiscard]] bool has_failed() const;
  /// Adds a sentence for each fit that has failed, and returns whether none has, but for a few
  /// toys. Then it adds, once each, the warnings of the fits behind a result for these values of
  /// the signal. The fits that a search has only passed through are left out.
  bool report(std::span<const double> values, std::vector<std::string>& warnings) const;

  ToyCount toys;

 private:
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
