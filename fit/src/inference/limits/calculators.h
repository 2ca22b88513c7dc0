#pragma once

#include <stitch/fit/limits.h>

#include <cstdint>
#include <span>

#include "fit/src/inference/limits/profiler.h"

// From test statistics to probabilities, by the asymptotic formulas or by toys.

namespace stitch::fit::limits {

/// The standard deviations of the entries of a Band.
inline constexpr Band kBandSigmas{-2, -1, 0, 1, 2};

/// The probability of a standard normal variable above `z`.
double upper_tail(double z);

/// Throws ModelError if the options contradict each other or are out of range, or if events have
/// weights, which scale a likelihood ratio by an unknown factor.
void require_testable(const Loss& loss, const HypothesisOptions& options);

/// The expected values of a ClsResult or an UpperLimit, then the observed one.
template <class Result>
std::array<double, 6> numbers_of(const Result& result) {
  const Band& band = result.expected;
  return {band[0], band[1], band[2], band[3], band[4], result.observed};
}

/// These stay finite where CLs itself underflows.
double log_expected_cls(double asimov_statistic, double sigmas);
double log_observed_cls(Profiler& profiler, double value, TestStatistic statistic);

/// Leaves `converged` and the profiler's warnings to the caller, as the tests with toys do.
ClsResult asymptotic_cls(Profiler& profiler, double value, TestStatistic statistic);

/// Counts the toys of one test, over all its ensembles.
struct ToyCount {
  std::uint64_t done = 0;
  /// An estimate for `HypothesisOptions::progress`, which rises if it proves too low.
  std::uint64_t total = 0;
  std::uint64_t failed = 0;

  /// Adds a sentence if fits to toys have failed, and returns whether few enough have.
  bool report(std::vector<std::string>& warnings) const;
};

struct ToyCls {
  ClsResult result;
  /// The same with one group of the toys left out in turn, from which a jackknife takes the errors
  /// of anything that is derived from CLs.
  std::vector<ClsResult> replicas;
};

/// The standard error of a number, given its values in the replicas. It skips those that are NaN.
double jackknife_error(std::vector<double> replicas);

ToyCls toy_cls(Profiler& profiler, double value, const HypothesisOptions& options, ToyCount& count);
/// Fills in the p-value, the observed significance and their errors.
void toy_significance(Profiler& profiler, const HypothesisOptions& options, ToyCount& count,
                      Significance& result);
/// Replaces the asymptotic limits in `limit`, which guide its search. `test.toys` is positive, but
/// `options.test.toys` is 0 if the user has not asked for toys.
void find_toy_limits(Profiler& profiler, const LimitOptions& options, const HypothesisOptions& test,
                     ToyCount& count, UpperLimit& limit);

/// `count` evenly spaced values from near 0 to well past the highest limit.
std::vector<double> scan_values(const UpperLimit& limit, std::size_t count);

}  // namespace stitch::fit::limits
