#include <cmath>
#include <numbers>

#include "fit/src/inference/limits/calculators.h"

namespace stitch::fit::limits {
namespace {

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

double log_cls_at(Position position) {
  if (position.with_signal == kInfinity) return -kInfinity;
  return log_upper_tail(position.with_signal) - log_upper_tail(position.without_signal);
}

}  // namespace

double upper_tail(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

double log_expected_cls(double asimov_statistic, double sigmas) {
  return log_cls_at({std::sqrt(asimov_statistic) - sigmas, -sigmas});
}

double log_observed_cls(TestFits& fits, double value, TestStatistic statistic) {
  return log_cls_at(position_of(fits, value, statistic));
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
