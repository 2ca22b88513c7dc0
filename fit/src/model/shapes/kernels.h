#pragma once

#include <stitch/fit/quantity.h>

#include <span>
#include <vector>

// The Gaussians whose sum is a kernel estimate. Events much closer than a bandwidth share kernels,
// so their number does not grow with the sample. Both functions take sorted events, and add mirror
// images at the finite ends of `span`.

namespace stitch::fit {

/// In widths. Beyond this a kernel is zero.
inline constexpr double kKernelReach = 20;
/// On a grid this fine, `interpolate` gives a Gaussian to a few parts in 1e9 of its peak.
inline constexpr double kStepsPerWidth = 16;

struct WeightedValue {
  double x = 0;
  double weight = 1;
};

struct Kernel {
  double centre = 0;
  double width = 0;
  double weight = 0;
};

std::vector<Kernel> fixed_kernels(std::span<const WeightedValue> events, Range span, double width);

/// Narrower where the density curves, and moved so as to cancel the leading bias of smoothing.
std::vector<Kernel> adaptive_kernels(std::span<const WeightedValue> events, Range span);

}  // namespace stitch::fit
