#pragma once

#include <string>
#include <vector>

namespace stitch::support {

struct Tick {
  double value = 0;
  std::string label;  ///< Empty for a minor tick.
};

/// The values that an axis spans.
class Scale {
 public:
  /// Ends that span nothing are moved apart.
  Scale(double lower, double upper, bool is_logarithmic = false);

  [[nodiscard]] double lower() const { return lower_; }
  [[nodiscard]] double upper() const { return upper_; }
  /// From 0 at the lower end to 1 at the upper.
  [[nodiscard]] double fraction(double value) const;
  /// At round values, with no more than about `label_count` labels.
  [[nodiscard]] std::vector<Tick> ticks(double label_count) const;

 private:
  [[nodiscard]] std::vector<Tick> linear_ticks(double label_count) const;
  [[nodiscard]] std::vector<Tick> decade_ticks(double label_count) const;

  double lower_;
  double upper_;
  bool is_logarithmic_;
};

/// The least of 1, 2 or 5 times a power of ten that is not below `size`.
double round_step(double size);

}  // namespace stitch::support
