#include "fit/src/model/shapes/kernels.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/interpolation.h"

namespace stitch::fit {
namespace {

// Merging events this close, in bandwidths, changes the variance of a kernel by about 0.1 %.
constexpr double kGroupLength = 1.0 / 8;

/// The kernel of neighbouring events.
struct Group : Kernel {
  double squared_weights = 0;
};

template <class K>
std::vector<K> with_mirror_images(const std::vector<K>& kernels, Range span) {
  std::vector<K> all = kernels;
  for (const double end : {span.lower, span.upper}) {
    for (K image : kernels) {
      if (std::abs(image.centre - end) > kKernelReach * image.width) continue;
      image.centre = end + (end - image.centre);
      all.push_back(image);
    }
  }
  return all;
}

std::vector<Group> groups_of(std::span<const WeightedValue> events, const KernelWidths& widths) {
  std::vector<Group> groups;
  for (auto event = events.begin(); event != events.end();) {
    const double start = event->x;
    const double length = kGroupLength * widths.at(start);
    Group& group = groups.emplace_back();
    double magnitude = 0;
    double moment = 0;
    for (; event != events.end() && event->x - start <= length; ++event) {
      group.weight += event->weight;
      group.squared_weights += event->weight * event->weight;
      magnitude += std::abs(event->weight);
      moment += std::abs(event->weight) * (event->x - start);
    }
    group.centre = start + moment / magnitude;
    group.width = widths.at(group.centre);
  }
  return groups;
}

/// h f'/f, where f is the estimate from the `sorted` groups with the width h of `kernel`.
double relative_derivative(const Kernel& kernel, std::span<const Group> sorted) {
  constexpr double kReach = 5;
  // Where f is within this many errors of zero, as negative weights can make it, the ratio is
  // noise.
  constexpr double kSigmas = 2;
  double height = 0;
  double derivative = 0;
  double variance = 0;
  const double start = kernel.centre - kReach * kernel.width;
  for (auto group = std::ranges::lower_bound(sorted, start, {}, &Group::centre);
       group != sorted.end(); ++group) {
    const double z = (group->centre - kernel.centre) / kernel.width;
    if (z > kReach) break;
    const double bell = std::exp(-0.5 * z * z);
    height += group->weight * bell;
    derivative += group->weight * bell * z;
    variance += group->squared_weights * bell * bell;
  }
  const double divisor = std::max(height, kSigmas * std::sqrt(variance));
  return divisor > 0 ? std::clamp(derivative / divisor, -2.0, 2.0) : 0;
}

}  // namespace

// Each event is shared among the nearest points of a grid, as interpolation does in reverse.
std::vector<Kernel> fixed_kernels(std::span<const WeightedValue> events, Range span, double width) {
  const double step = width / kStepsPerWidth;
  std::vector<Kernel> kernels;
  // The grid starts anew after each gap. Kernel `first + 2` lies at `origin`.
  double origin = -kInfinity;
  std::size_t first = 0;
  for (const auto& [x, weight] : events) {
    if ((x - origin) / step > static_cast<double>(kernels.size() - first)) {
      origin = x;
      first = kernels.size();
    }
    const double position = (x - origin) / step;
    std::size_t index = first + static_cast<std::size_t>(position);
    while (kernels.size() < index + 6) {
      kernels.push_back({origin + (static_cast<double>(kernels.size() - first) - 2) * step, width});
    }
    for (const double share : interpolation_weights(position - std::floor(position))) {
      kernels[index++].weight += weight * share;
    }
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.weight == 0; });
  return with_mirror_images(kernels, span);
}

// Kernels of width h(x) add (h^2 f)'' / 2 to a density f, and moving them by s(x) adds -(s f)'. The
// two cancel for s = h h' + h^2 f' / (2 f). So peaks keep their height, and a flat density stays
// flat where the width changes.
std::vector<Kernel> adaptive_kernels(std::span<const WeightedValue> events, Range span) {
  const KernelWidths widths(events, span);
  const std::vector<Group> groups = groups_of(events, widths);
  std::vector<Group> sorted = with_mirror_images(groups, span);
  std::ranges::sort(sorted, {}, &Group::centre);
  std::vector<Kernel> kernels(groups.begin(), groups.end());
  for (Kernel& kernel : kernels) {
    const double half = kernel.width / 2;
    const double growth = widths.at(kernel.centre + half) - widths.at(kernel.centre - half);
    kernel.centre += growth + half * relative_derivative(kernel, sorted);
  }
  return with_mirror_images(kernels, span);
}

}  // namespace stitch::fit
