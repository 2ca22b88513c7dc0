#include "fit/src/plot/spectra/comparison.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit {
namespace {

// An end of Garwood's 68 % interval, in the approximation of Wilson and Hilferty.
double poisson_end(double count, double side) {
  return std::max(count * std::pow(1 - 1 / (9 * count) + side / (3 * std::sqrt(count)), 3), 0.0);
}

void set_limits(Spectrum& spectrum, const BinContents& data) {
  double lowest = 0;
  double highest = 0;
  double least = HUGE_VAL;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    const double count = spectrum.counts[bin];
    if (count == 0 && spectrum.expected[bin] == 0) continue;
    const double scale = spectrum.scales[bin];
    lowest = std::min(lowest, scale * spectrum.lower[bin]);
    highest = std::max(highest, scale * spectrum.upper[bin]);
    if (count > 0) least = std::min(least, scale * std::max(spectrum.lower[bin], 0.2 * count));
    if (spectrum.expected[bin] > 0) least = std::min(least, scale * spectrum.expected[bin]);
  }
  // The model in a blind window takes the place of the data there.
  for (const auto& [lower, upper] : spectrum.excluded) {
    double sum = 0;
    double count = 0;
    for (std::size_t i = 0; i < spectrum.positions.size(); ++i) {
      if (spectrum.positions[i] < lower || spectrum.positions[i] > upper) continue;
      sum += spectrum.curves[0].values[i];
      ++count;
    }
    highest = std::fmax(highest, sum / count);
  }
  // A pole of the density must not flatten the data.
  const double cap = highest > 0 ? 3 * highest : HUGE_VAL;
  for (const auto& [name, values] : spectrum.layers.empty() ? spectrum.curves : spectrum.layers) {
    for (const double value : values) {
      highest = std::max(highest, std::min(value, cap));
      lowest = std::min(lowest, std::max(value, -cap));
    }
  }
  if (highest == lowest) highest = 1;
  spectrum.linear_limits = {1.08 * lowest, 1.08 * highest};
  spectrum.logarithmic_limits = logarithmic_limits_of(0.5 * least, 2 * highest, data);
}

}  // namespace

double pull_of(const BinContents& data, std::size_t bin, double expected) {
  const double count = data.counts[bin];
  const double excess = count - expected;
  if (!data.variances.empty()) {
    return data.variances[bin] > 0 ? excess / std::sqrt(data.variances[bin]) : NAN;
  }
  const double log_term = count == 0 ? 0 : count * std::log(count / expected);
  return std::copysign(std::sqrt(std::max(2 * (log_term - excess), 0.0)), excess);
}

void compare(Spectrum& spectrum, const BinContents& data) {
  spectrum.counts = data.counts;
  for (std::size_t bin = 0; bin < data.counts.size(); ++bin) {
    const double count = data.counts[bin];
    if (data.variances.empty()) {
      spectrum.lower.push_back(count > 0 ? poisson_end(count, -1) : count);
      spectrum.upper.push_back(poisson_end(std::max(count, 0.0) + 1, 1));
    } else {
      spectrum.lower.push_back(count - std::sqrt(data.variances[bin]));
      spectrum.upper.push_back(count + std::sqrt(data.variances[bin]));
    }
    spectrum.pulls.push_back(pull_of(data, bin, spectrum.expected[bin]));
  }
  set_limits(spectrum, data);
}

Range logarithmic_limits_of(double least, double highest, const BinContents& data) {
  double magnitude = 0;
  double variance = 0;
  for (std::size_t bin = 0; bin < data.variances.size(); ++bin) {
    magnitude += std::abs(data.counts[bin]);
    variance += data.variances[bin];
  }
  const double one_event = variance > 0 && variance < magnitude ? variance / magnitude : 1;
  if (!(highest > 0)) highest = one_event;
  const double lower = std::min(std::max(least, 0.1 * one_event), 0.1 * highest);
  return {lower, highest};
}

}  // namespace stitch::fit
