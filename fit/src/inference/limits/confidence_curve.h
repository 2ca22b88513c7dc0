#pragma once

#include <stitch/fit/feldman_cousins.h>

#include <map>
#include <optional>
#include <vector>

#include "fit/src/inference/limits/test_fits.h"

namespace stitch::fit::limits {

/// The p-values of two-sided tests of one parameter, from as few toys as tell on which side of the
/// level each lies. All values take the same random numbers, so that their errors mostly cancel in
/// the shape of the curve.
class ConfidenceCurve {
 public:
  struct Test {
    double statistic = 0;
    /// The values of all parameters that its toys are drawn at.
    std::vector<double> truth;
    /// The distance over which the statistic rises to about the level, in that part of the curve.
    double reach = 0;
    std::uint64_t toys = 0;
    std::uint64_t extreme = 0;
    std::uint64_t failed = 0;
    /// Whether a toy has had the observed statistic, as those of discrete data do.
    bool has_ties = false;

    [[nodiscard]] double p_value() const { return share(extreme + failed); }
    /// The same if none of the failed toys is extreme.
    [[nodiscard]] double lowest_p_value() const { return share(extreme); }
    [[nodiscard]] double share(std::uint64_t count) const;
  };

  /// `options.toys` is positive.
  ConfidenceCurve(const Loss& loss, const Parameter& parameter,
                  const FeldmanCousinsOptions& options);
  ConfidenceCurve(const ConfidenceCurve&) = delete;
  ConfidenceCurve& operator=(const ConfidenceCurve&) = delete;

  [[nodiscard]] Range limits() const { return {settings_.lower, settings_.upper}; }
  [[nodiscard]] const Ratios& observed() const { return observed_; }
  [[nodiscard]] const ToyCount& toy_count() const { return count_; }
  [[nodiscard]] const std::map<double, Test>& tests() const { return tests_; }
  /// The first value at which the model was undefined, if any.
  [[nodiscard]] std::optional<double> undefined_at() const { return undefined_at_; }

  /// Profiles the loss at `values`, which rise, and descends from each dip. Returns the minima
  /// whose statistic is below `highest`. The lowest becomes the best fit, and toys are fitted from
  /// all.
  std::vector<double> find_minima(const std::vector<double>& values, double highest);
  /// The observed one, without toys. It is infinite where the model is undefined.
  double statistic(double value);
  const Test& test(double value, double reach);
  /// Gives a tested value all its toys. Returns whether it had fewer.
  bool complete(double value);
  /// Raises the most toys that a value may get, and adds some where the side is still in doubt.
  void allow_toys(std::uint64_t toys);
  [[nodiscard]] std::uint64_t most_toys() const { return options_.toys; }

 private:
  [[nodiscard]] bool is_decided(const Test& test) const;
  void decide(double value, Test& test);
  void add_toys(double value, Test& test, std::uint64_t total);

  FeldmanCousinsOptions options_;
  Evaluator evaluator_;
  Ratios::Settings settings_;
  Fitter fitter_;
  std::vector<double> inside_;
  Ratios observed_;
  Loss whole_loss_;  // With the events of all ranks.
  /// Values of all parameters at each minimum. Empty if there is only one.
  std::vector<std::vector<double>> minima_;
  std::map<double, Test> tests_;
  ToyCount count_;
  std::optional<double> undefined_at_;
};

}  // namespace stitch::fit::limits
