#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace stitch::fit {

/// Turns a uniform number into an index, with probabilities in proportion to given weights.
class Chooser {
 public:
  struct Choice {
    std::size_t index;
    /// Where the number fell within that index's interval: uniform in [0, 1].
    double remainder;
  };

  /// No weight is negative, and one is positive.
  explicit Chooser(const std::vector<double>& weights)
      : ends_(weights.size() + 1), guide_(4 * weights.size()) {
    std::partial_sum(weights.begin(), weights.end(), ends_.begin() + 1);
    const double total = ends_.back();
    for (double& end : ends_) end /= total;
    for (std::size_t slot = 0, index = 0; slot < guide_.size(); ++slot) {
      while (ends_[index + 1] * static_cast<double>(guide_.size()) < static_cast<double>(slot))
        ++index;
      guide_[slot] = index;
    }
  }

  /// `uniform` lies strictly between 0 and 1.
  Choice operator()(double uniform) const {
    const auto slot = static_cast<std::size_t>(uniform * static_cast<double>(guide_.size()));
    std::size_t index = guide_[std::min(slot, guide_.size() - 1)];
    while (ends_[index + 1] < uniform) ++index;
    return {index, (uniform - ends_[index]) / (ends_[index + 1] - ends_[index])};
  }

 private:
  std::vector<double> ends_;
  // For each equal slot of (0, 1), the first index that reaches it.
  std::vector<std::size_t> guide_;
};

}  // namespace stitch::fit
