#pragma once

#include <stitch/graph/value.h>

#include <span>
#include <vector>

#include "fit/src/model/hints.h"
#include "fit/src/model/shapes/kernels.h"

namespace stitch::fit {

/// A sum of Gaussians as a table, so that evaluating it costs the same for any number of them.
///
/// The line is cut into segments, each with a step that suits the narrowest kernel that reaches it.
/// So neither a narrow peak nor a far outlier makes the table large.
class KernelTable {
 public:
  /// Throws ModelError if the kernels are too narrow for a table.
  explicit KernelTable(std::span<const Kernel> kernels);

  /// The sum at `x`, or 0 where it is negative.
  [[nodiscard]] Value operator()(const Value& x) const;
  /// Cuts between which the sum has no sharp feature, and the narrowest kernel for a scale.
  [[nodiscard]] std::vector<ShapeHint> hints() const;

 private:
  struct Segment {
    double start = 0;
    /// No kernel reaches a segment without steps.
    std::size_t steps = 0;
    double step = 0;
    /// Its entry at `start` is `values_[offset + kTableMargin]`.
    std::size_t offset = 0;
  };

  void lay_out(std::span<const Kernel> kernels);
  void add(const Kernel& kernel, const Segment& segment);

  Kernel narrowest_;
  std::vector<Segment> segments_;  // Each ends where the next starts. The outer two have no steps.
  std::vector<double> values_;
};

}  // namespace stitch::fit
