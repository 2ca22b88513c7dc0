#pragma once

#include <stitch/fit/loss.h>
#include <stitch/fit/minimize.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace stitch::fit {

struct FeldmanCousinsOptions {
  double confidence = 0.9;
  /// Toys for each value near an end. 0 means 400 / (1 - confidence), which gives the ends to about
  /// 0.03 standard deviations; discrete data get up to 16 times as many if they need them for that.
  std::uint64_t toys = 0;
  /// A value that is clearly inside or outside gets only so many, or as many more as it takes to
  /// tell. Raise it for a smoother `curve`.
  std::uint64_t min_toys = 64;
  std::uint64_t seed = 0;
  FitOptions fit;
  /// These are as in HypothesisOptions.
  std::function<bool(std::uint64_t done, std::uint64_t total)> progress;
  Communicator communicator;
};

/// The test of one value of the parameter.
struct ConfidencePoint {
  double value = 0;
  /// 1 - CL: the share of toys whose statistic is at least the observed one, ties included.
  double p_value = 0;
  double p_value_error = 0;
  /// Twice the rise of the profiled loss from the best fit.
  double test_statistic = 0;
  /// None are needed where the statistic is 0 or infinite.
  std::uint64_t toys = 0;
  /// Toys whose fits have failed count as extreme, which can only widen the interval.
  std::uint64_t failed_toys = 0;
};

struct FeldmanCousinsInterval {
  std::string parameter;
  double confidence = 0.9;
  /// The best fit within the parameter's limits.
  double best = 0;
  /// The lowest and the highest value whose p-value is above 1 - confidence. NaN if not found.
  double lower = 0;
  double upper = 0;
  /// Monte Carlo standard errors.
  double lower_error = 0;
  double upper_error = 0;
  bool lower_at_limit = false;
  bool upper_at_limit = false;
  /// The region, from `lower` to `upper`. If it has several pieces, a warning says so.
  std::vector<Range> pieces;
  /// All values that were tested, in rising order.
  std::vector<ConfidencePoint> curve;
  /// False if a fit to the real data has failed, if enough fits to toys have for that to move an
  /// end, or if an end is NaN.
  bool converged = true;
  std::vector<std::string> warnings;
  /// For each value near an end.
  std::uint64_t toys = 0;
};

/// The confidence interval of Feldman and Cousins (1998) for one free parameter, whose limits are
/// its physical bounds. Each value is tested by its profile likelihood ratio, against toys that are
/// drawn at the best fit to the data with the parameter held there. No parameter is changed.
///
/// A seed gives the same result on any number of threads. Throws ModelError if the parameter is
/// fixed, blinded or not one of the loss's, if events have weights, if neither the data nor a limit
/// bound it, or if an option is out of range.
[[nodiscard]] STITCH_API FeldmanCousinsInterval feldman_cousins(
    const Loss& loss, const Parameter& parameter, const FeldmanCousinsOptions& options = {});

}  // namespace stitch::fit
