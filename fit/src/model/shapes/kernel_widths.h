#pragma once

#include <stitch/fit/quantity.h>

#include <span>
#include <vector>

namespace stitch::fit {

struct WeightedValue {
  double x = 0;
  double weight = 1;
};

/// The bandwidth of an adaptive kernel estimate, as a function of position.
///
/// Smoothing is harmless as far as the density is a straight line. So runs of neighbouring events,
/// of all lengths, are tested for curvature, and each that shows it bounds the bandwidth nearby.
/// A narrow peak thus gets narrow kernels, and the background under it keeps wide ones.
class KernelWidths {
 public:
  /// `events` are sorted, lie in `span`, and have a positive sum of weights. They count as
  /// mirrored at the finite ends of `span`. Throws ModelError if all have one value.
  KernelWidths(std::span<const WeightedValue> events, Range span);

  [[nodiscard]] double at(double x) const;

 private:
  /// The bandwidth is at most `width` at `x`, and may grow linearly to both sides.
  struct Bound {
    double x;
    double width;

    [[nodiscard]] double at(double place) const;
  };

  void keep_lowest(std::vector<Bound> bounds);

  std::vector<Bound> bounds_;  // By rising x. None lies above another.
};

}  // namespace stitch::fit
