#include "fit/src/model/integration/samples.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit {

ErrorScale::ErrorScale(std::vector<double> magnitudes, const std::vector<double>& scales, Rows rows)
    : rows_(rows),
      magnitudes_(std::move(magnitudes)),
      sizes_(magnitudes_.size(), 1.0),
      weights_(magnitudes_.size()) {
  const auto is_usable = [&](std::size_t r) { return std::isnormal(magnitudes_[r]); };
  if (rows != Rows::kEach) {
    double largest = -HUGE_VAL;
    for (std::size_t r = 0; r < sizes_.size(); ++r) {
      sizes_[r] = is_usable(r) ? scales[r] + std::log(magnitudes_[r]) : -HUGE_VAL;
      largest = std::max(largest, sizes_[r]);
    }
    for (double& size : sizes_) size = std::exp(size - largest);
  }
  // With the fourth root, a row of 1e-16 of the largest has four digits fewer.
  for (std::size_t r = 0; r < weights_.size(); ++r) {
    const double weight = rows == Rows::kSummed ? sizes_[r] : std::sqrt(std::sqrt(sizes_[r]));
    if (is_usable(r)) weights_[r] = weight / magnitudes_[r];
  }
}

double ErrorScale::total(const std::vector<double>& errors) const {
  double largest = 0;
  double weighted = 0;
  double total_size = 0;
  for (std::size_t r = 0; r < errors.size(); ++r) {
    if (weights_[r] == 0) continue;
    largest = std::fmax(largest, errors[r] / magnitudes_[r]);
    weighted += sizes_[r] * errors[r] / magnitudes_[r];
    total_size += sizes_[r];
  }
  return rows_ == Rows::kEach || total_size == 0 ? largest : weighted / total_size;
}

}  // namespace stitch::fit
