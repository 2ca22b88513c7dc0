#pragma once

#include <stitch/fit/limits.h>

#include <cstdint>
#include <span>

#include "fit/src/inference/limits/test_fits.h"

// From test statistics to probabilities, by the asymptotic formulas or by toys.

namespace stitch::fit::limits {

/// The standard deviations of the entries of a Band.
inline constexpr Band kBandSigmas{-2, -1, 0, 1, 2};

/// The probability of a standard normal variable above `z`.
double upper_tail(double z);

/// The expected values of a ClsResult or an UpperLimit, then the observed one.
template <class Result>
std::array<double, 6> numbers_of(const Result& result) {
  const Band& band = result.expected;
  return {band[0], band[1], band[2], band[3], band[4], result.observed};
}

/// Fills in the limits at `limit.confidence`, with NaN where CLs does not fall that far.
void find_asymptotic_limits(TestFits& fits, TestStatistic statistic, UpperLimit& limit);

/// Leaves `converged` and the fits' warnings to the caller, as the tests with toys do.
ClsResult asymptotic_cls(TestFits& fits, double value, TestStatistic statistic);

struct ToyCls {
  ClsResult result;
  /// The same with one group of the toys left out in turn, from which a jackknife takes the errors
  /// of anything that is derived from CLs.
  std::vector<ClsResult> replicas;
};

/// The standard error of a number, given its values in the replicas. It skips those that are NaN.
double jackknife_error(std::vector<double> replicas);

ToyCls toy_cls(TestFits& fits, double value, const HypothesisOptions& options);
/// Fills in the p-value, the observed significance and their errors.
void toy_significance(TestFits& fits, const HypothesisOptions& options, Significance& result);
/// Replaces the asymptotic limits in `limit`, which guide its search. `test.toys` is positive, but
/// `options.test.toys` is 0 if the user has not asked for toys.
void find_toy_limits(TestFits& fits, const LimitOptions& options, const HypothesisOptions& test,
                     UpperLimit& limit);

/// `count` evenly spaced values from near 0 to well past the highest limit.
std::vector<double> scan_values(const UpperLimit& limit, std::size_t count);

/// The toys for each hypothesis that replace formulas which break the counting bound. They give a
/// limit to about 2 %.
inline constexpr std::uint64_t kToysForFewEvents = 2000;

/// The lowest CLs that any data can give to this value of the signal, if that is above `cls`. There
/// is none if the signal does more than add or move events. The fits' Asimov data must be
/// those without a signal.
std::optional<double> bound_above(TestFits& fits, double value, double cls);

/// Raises each CLs of `result` that is below the bound. Returns the bound if any was.
std::optional<double> enforce_bound(TestFits& fits, ClsResult& result);

/// If the formulas' `cls` is below `bound` by more than the fits' tolerance can explain: a warning
/// that toys have replaced them, and why.
std::optional<std::string> few_events_warning(std::optional<double> bound, double cls);

}  // namespace stitch::fit::limits
