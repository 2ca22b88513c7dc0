#pragma once

#include <stitch/fit/loss.h>
#include <stitch/fit/minimize.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// Tests of one free parameter of any loss, the `signal`, where 0 means that there is no signal.
// Fits start from the parameters' current values, and no parameter is changed. The signal's upper
// limit decides nothing: a test goes past it where it needs to. These functions throw ModelError if
// `signal` is fixed, blinded, cannot be 0 or is not one of the loss's, if events have weights, or
// if an option is out of range.

namespace stitch::fit {

/// The one-sided profile likelihood ratios of Cowan, Cranmer, Gross and Vitells (2011).
enum class TestStatistic : std::uint8_t {
  kQTilde,  ///< The fitted signal is kept from going below 0, whatever its limits.
  kQ,       ///< The fitted signal may be as negative as the yields allow, whatever its limits.
};

struct HypothesisOptions {
  TestStatistic statistic = TestStatistic::kQTilde;
  /// Toys for each hypothesis, made at its best fit to the data. 0 takes the asymptotic formulas,
  /// unless they put a CLs below exp(-expected signal events), which is impossible. The test then
  /// uses 2000 toys, and a warning says so.
  std::uint64_t toys = 0;
  std::uint64_t seed = 0;
  FitOptions fit;
  /// Called after each toy, on any thread but never twice at once. Returning false makes the test
  /// throw Cancelled.
  std::function<bool(std::uint64_t done, std::uint64_t total)> progress;
  /// As that of ToyOptions.
  Communicator communicator;
  /// Takes the asymptotic formulas however few the events are, as pyhf does. `toys` must be 0.
  bool asymptotic = false;
  /// The signal that `Significance::expected` is for. By default it is the value that the signal
  /// was last given by its constructor, `set_value` or a model file; fits do not change that.
  std::optional<double> expected_signal;
};

/// What is expected without a signal, at -2, -1, 0, 1 and 2 standard deviations. It rises.
using Band = std::array<double, 5>;

struct ClsResult {
  /// The value of the signal that was tested.
  double value = 0;
  double observed = 0;
  Band expected{};
  /// `observed` is their ratio.
  double cl_sb = 0;
  double cl_b = 0;
  double test_statistic = 0;
  /// False if a number is NaN, or if a fit to the real data, to the Asimov data or to over a tenth
  /// of the toys failed. The numbers are then not to be trusted.
  bool converged = true;
  /// Sentences on fits that failed, the warnings of the others, and any change to toys.
  std::vector<std::string> warnings;
  /// The toys that were made for each hypothesis; 0 for an asymptotic result.
  std::uint64_t toys = 0;
  /// Monte Carlo standard errors; 0 for an asymptotic result.
  double observed_error = 0;
  Band expected_errors{};
  double cl_sb_error = 0;
  double cl_b_error = 0;
};

/// The CLs of the hypothesis that `signal` is `value`, which is not negative.
[[nodiscard]] STITCH_API ClsResult cls(const Loss& loss, const Parameter& signal, double value,
                                       const HypothesisOptions& options = {});

struct LimitOptions {
  double confidence = 0.95;
  /// How many evenly spaced values to put in `UpperLimit::scan`. If `test.toys` is set, the limits
  /// are interpolated between these values, 0 means 12, and more follow if CLs is still too high.
  std::size_t scan_points = 0;
  HypothesisOptions test;
};

struct UpperLimit {
  /// The name of the signal.
  std::string parameter;
  double confidence = 0.95;
  /// NaN, with a warning, where CLs does not fall to 1 - confidence.
  double observed = 0;
  Band expected{};
  /// CLs at rising values that span all six limits.
  std::vector<ClsResult> scan;
  /// These are as in ClsResult.
  bool converged = true;
  std::vector<std::string> warnings;
  std::uint64_t toys = 0;
  double observed_error = 0;
  Band expected_errors{};
};

/// The value of `signal` at which CLs falls to 1 - confidence.
[[nodiscard]] STITCH_API UpperLimit upper_limit(const Loss& loss, const Parameter& signal,
                                                const LimitOptions& options = {});

struct Significance {
  /// In standard deviations, one-sided. Asymptotically it is 0 if the fitted signal is not
  /// positive.
  double observed = 0;
  double p_value = 0;
  /// The asymptotic median if the signal is `expected_signal`.
  double expected = 0;
  /// These are as in ClsResult.
  bool converged = true;
  std::vector<std::string> warnings;
  std::uint64_t toys = 0;
  double observed_error = 0;
  double p_value_error = 0;
  /// That of the options, or its default.
  double expected_signal = 0;
};

/// How strongly the data reject a signal of 0 in favour of a positive one. `options.statistic`
/// plays no part.
[[nodiscard]] STITCH_API Significance significance(const Loss& loss, const Parameter& signal,
                                                   const HypothesisOptions& options = {});

/// The same model and parameters, with the data that the parameters' current values predict, free
/// of fluctuations, in the constraints too. Its minimum is at those values.
[[nodiscard]] STITCH_API Loss asimov(const Loss& loss);

}  // namespace stitch::fit
