#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <numbers>
#include <set>

#include "fit/src/inference/limits/calculators.h"

namespace stitch::fit::limits {
namespace {

// In a large model, a search first follows one minimum from fit to fit. If restarts at its end find
// a lower one, which moves log(CLs) by more than this, it follows that. After so many searches,
// each fit has its own restarts.
constexpr double kLargestMiss = 2e-4;
constexpr int kMostRoughSearches = 3;

double log_upper_tail(double z) {
  constexpr double kUnderflowsBeyond = 35;
  if (z < kUnderflowsBeyond) return std::log(upper_tail(z));
  const double u = 1 / (z * z);
  return (-z * z / 2) - std::log(z * std::numbers::sqrt2 / std::numbers::inv_sqrtpi) +
         std::log1p(-u * (1 - (3 * u * (1 - (5 * u)))));
}

// Where the observation lies in the distributions with and without the signal, in sigmas.
struct Position {
  double with_signal = 0;
  double without_signal = 0;
};

Position position_of(TestFits& fits, double value, TestStatistic statistic) {
  const double q = fits.observed().exclusion(value);
  const double q_asimov = fits.asimov().exclusion(value);
  const double separation = std::sqrt(q_asimov);
  if (statistic == TestStatistic::kQ || q <= q_asimov || q_asimov == 0) {
    return {std::sqrt(q), std::sqrt(q) - separation};
  }
  return {(q + q_asimov) / (2 * separation), (q - q_asimov) / (2 * separation)};
}

// It stays finite where CLs itself underflows.
double log_cls_at(Position position) {
  if (position.with_signal == kInfinity) return -kInfinity;
  return log_upper_tail(position.with_signal) - log_upper_tail(position.without_signal);
}

double log_expected_cls(double asimov_statistic, double sigmas) {
  return log_cls_at({std::sqrt(asimov_statistic) - sigmas, -sigmas});
}

// Where `f`, which is positive near a signal of 0 and falls, crosses zero; NaN if it does not.
// Searches that share their fits start from the values that the others have `tried`. The model may
// be undefined beyond `edge`, so the search looks there before it goes further.
template <class F>
double find_crossing(F f, double guess, double edge, std::set<double>& tried) {
  const auto trial = [&](double value) {
    tried.insert(value);
    // An impossible hypothesis gives -infinity, which the root finder would interpolate to NaN.
    return std::max(f(value), -1e6);
  };
  double lower = 0;
  double upper = kInfinity;
  for (const double value : std::vector(tried.begin(), tried.end())) {
    if (upper == kInfinity) (trial(value) > 0 ? lower : upper) = value;
  }
  constexpr int kMostWidenings = 40;
  for (int i = 0; i < kMostWidenings && (lower == 0 || upper == kInfinity); ++i) {
    double value = upper == kInfinity ? 2 * lower : upper / 4;
    if (value == 0) value = guess;
    if (lower > 0 && lower < edge) value = std::min(value, edge);
    const double excess = trial(value);
    if (std::isnan(excess)) return NAN;
    (excess > 0 ? lower : upper) = value;
  }
  if (lower == 0 || upper == kInfinity) return NAN;
  // A later fit may have found a lower minimum, which moves the function at both ends.
  const double at_lower = trial(lower);
  const double at_upper = trial(upper);
  const bool is_bracketed = at_lower > 0 && at_upper <= 0;
  if (!is_bracketed) return NAN;

  constexpr int kBits = 17;
  std::uintmax_t evaluations = 50;
  const auto [from, to] = boost::math::tools::toms748_solve(
      trial, lower, upper, at_lower, at_upper, boost::math::tools::eps_tolerance<double>(kBits),
      evaluations);
  return (from + to) / 2;
}

}  // namespace

double upper_tail(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

void find_asymptotic_limits(TestFits& fits, TestStatistic statistic, UpperLimit& limit) {
  const double log_level = std::log1p(-limit.confidence);
  std::set<double> tried;
  const auto find_limit = [&](Ratios& ratios, double guess, auto log_cls) {
    const auto excess = [&](double value) { return log_cls(value) - log_level; };
    for (int round = 0;; ++round) {
      const bool follows = round < kMostRoughSearches && ratios.can_follow();
      ratios.set_searching(true);
      fits.set_following(follows);
      const double crossing = find_crossing(excess, guess, fits.settings().upper, tried);
      fits.set_following(false);
      ratios.set_searching(false);
      // One more fit, at the crossing itself, gives the warnings and checks those that followed.
      const double miss = std::isnan(crossing) ? NAN : excess(crossing);
      if (!follows || std::abs(miss) < kLargestMiss) return crossing;
      fits.forget_rough_fits();
    }
  };
  const double typical = fits.inside()[fits.settings().signal];
  for (std::size_t i = 0; i < limit.expected.size(); ++i) {
    limit.expected[i] = find_limit(fits.asimov(), typical, [&](double value) {
      return log_expected_cls(fits.asimov().exclusion(value), kBandSigmas[i]);
    });
  }
  const double median = limit.expected[limit.expected.size() / 2];
  tried.clear();
  fits.asimov().set_searching(true);
  limit.observed =
      find_limit(fits.observed(), std::isnan(median) ? typical : median,
                 [&](double value) { return log_cls_at(position_of(fits, value, statistic)); });
}

ClsResult asymptotic_cls(TestFits& fits, double value, TestStatistic statistic) {
  const Position position = position_of(fits, value, statistic);
  ClsResult result{.value = value,
                   .observed = std::exp(log_cls_at(position)),
                   .cl_sb = upper_tail(position.with_signal),
                   .cl_b = upper_tail(position.without_signal)};
  const double q_asimov = fits.asimov().exclusion(value);
  for (std::size_t i = 0; i < kBandSigmas.size(); ++i) {
    result.expected[i] = std::exp(log_expected_cls(q_asimov, kBandSigmas[i]));
  }
  result.test_statistic = fits.observed().exclusion(value);
  return result;
}

}  // namespace stitch::fit::limits
