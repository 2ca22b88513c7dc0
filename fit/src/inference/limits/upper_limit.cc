#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <set>

#include "fit/src/inference/limits/calculators.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using limits::Ratios;
using limits::TestFits;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Finds where falling functions of the signal cross zero. The six searches share their fits, so
// each starts from the values that the others have tried.
class CrossingSearch {
 public:
  /// The model may be undefined beyond `edge`, so the search looks there before it goes further.
  CrossingSearch(double guess, double edge) : guess_(guess), edge_(edge) {}

  /// `f` is positive near a signal of 0. Gives NaN if it does not cross.
  template <class F>
  double operator()(F f) {
    const auto trial = [&](double value) {
      tried_.insert(value);
      // An impossible hypothesis gives -infinity, which the root finder would interpolate to NaN.
      return std::max(f(value), -1e6);
    };
    double lower = 0;
    double upper = kInfinity;
    for (const double value : std::vector(tried_.begin(), tried_.end())) {
      if (upper == kInfinity) (trial(value) > 0 ? lower : upper) = value;
    }
    constexpr int kMostWidenings = 40;
    for (int i = 0; i < kMostWidenings && (lower == 0 || upper == kInfinity); ++i) {
      double value = upper == kInfinity ? 2 * lower : upper / 4;
      if (value == 0) value = guess_;
      if (lower > 0 && lower < edge_) value = std::min(value, edge_);
      const double height = trial(value);
      if (std::isnan(height)) return kNan;
      (height > 0 ? lower : upper) = value;
    }
    if (lower == 0 || upper == kInfinity || std::isnan(trial(upper))) return kNan;

    constexpr int kBits = 17;
    std::uintmax_t evaluations = 50;
    const auto [from, to] = boost::math::tools::toms748_solve(
        trial, lower, upper, boost::math::tools::eps_tolerance<double>(kBits), evaluations);
    return (from + to) / 2;
  }

 private:
  double guess_;
  double edge_;
  std::set<double> tried_;
};

// One more fit, at the crossing itself, gives the warnings.
template <class F>
double find_limit(Ratios& ratios, CrossingSearch& search, F f) {
  ratios.set_searching(true);
  const double limit = search(f);
  ratios.set_searching(false);
  if (!std::isnan(limit)) f(limit);
  return limit;
}

void find_asymptotic_limits(TestFits& fits, const LimitOptions& options, UpperLimit& limit) {
  const double log_level = std::log1p(-options.confidence);
  const double guess = fits.typical_signal();
  const double edge = fits.settings().upper;
  CrossingSearch expected(guess, edge);
  for (std::size_t i = 0; i < limit.expected.size(); ++i) {
    limit.expected[i] = find_limit(fits.asimov(), expected, [&](double value) {
      return limits::log_expected_cls(fits.asimov().exclusion(value), limits::kBandSigmas[i]) -
             log_level;
    });
  }
  const double median = limit.expected[limit.expected.size() / 2];
  CrossingSearch observed(std::isnan(median) ? guess : median, edge);
  fits.asimov().set_searching(true);
  limit.observed = find_limit(fits.observed(), observed, [&](double value) {
    return limits::log_observed_cls(fits, value, options.test.statistic) - log_level;
  });
}

// Toys replace the formulas if even one limit excludes too few events, so that the band and the
// observed limit come from one method.
bool needs_toys(TestFits& fits, UpperLimit& limit) {
  const double lowest = std::fmin(limit.observed, limit.expected.front());
  if (fits.has_failed() || std::isnan(lowest)) return false;
  const double level = 1 - limit.confidence;
  const std::optional<double> bound = limits::bound_above(fits, lowest, level);
  if (!bound || !limits::breaks(*bound, level)) return false;
  limit.warnings.push_back(limits::few_events_warning(*bound, level));
  return true;
}

}  // namespace

std::vector<double> limits::scan_values(const UpperLimit& limit, std::size_t count) {
  double highest = 0;
  for (const double value : numbers_of(limit)) highest = std::fmax(highest, value);
  std::vector<double> values;
  for (std::size_t i = 1; i <= count && highest > 0; ++i) {
    values.push_back(1.25 * highest * static_cast<double>(i) / static_cast<double>(count));
  }
  return values;
}

UpperLimit upper_limit(const Loss& loss, const Parameter& signal, const LimitOptions& options) {
  const support::StandardFloatMode float_mode;
  constexpr std::size_t kMostPoints = 10'000;
  if (!(options.confidence > 0.5) || options.confidence >= 1) {
    throw ModelError(fmt::format("the confidence level must lie between 0.5 and 1, but it is {}",
                                 options.confidence));
  }
  if (options.scan_points > kMostPoints) {
    throw ModelError(fmt::format("a limit's scan has at most {} points, not {}", kMostPoints,
                                 options.scan_points));
  }
  HypothesisOptions test = options.test;
  TestFits fits(loss, signal, test.statistic, 0, test);
  UpperLimit limit{.parameter = signal.name(),
                   .confidence = options.confidence,
                   .observed = kNan,
                   .expected = {kNan, kNan, kNan, kNan, kNan}};
  if (fits.observed().best().minimum.status == FitStatus::kNotFinite) {
    limit.converged = fits.report({}, limit.warnings);
    return limit;
  }

  find_asymptotic_limits(fits, options, limit);
  // Fits were made at the asymptotic limits, and their warnings hold for toy limits nearby too.
  const std::array fitted = limits::numbers_of(limit);
  std::vector<double> reported(fitted.begin(), fitted.end());
  if (test.toys == 0 && !test.asymptotic && needs_toys(fits, limit)) {
    test.toys = limits::kToysForFewEvents;
  }
  if (test.toys > 0) {
    limits::find_toy_limits(fits, options, test, limit);
    std::ranges::copy(limits::numbers_of(limit), std::back_inserter(reported));
  } else {
    for (const double value : limits::scan_values(limit, options.scan_points)) {
      limit.scan.push_back(limits::asymptotic_cls(fits, value, test.statistic));
      if (!test.asymptotic) limits::enforce_bound(fits, limit.scan.back());
    }
  }
  limit.converged = fits.report(reported, limit.warnings);
  if (std::ranges::any_of(limits::numbers_of(limit), [](double x) { return std::isnan(x); })) {
    limit.converged = false;
    limit.warnings.push_back(fmt::format(
        "CLs does not fall far enough at any value of '{}' that was tried.", signal.name()));
  }
  return limit;
}

}  // namespace stitch::fit
