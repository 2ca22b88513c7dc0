#include "fit/src/model/shapes/kernels.h"

#include <fmt/core.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/interpolation.h"

namespace stitch::fit {
namespace {

// How fast the bandwidth may grow with distance. A kernel then ends four widths short of a feature.
constexpr double kGrowth = 0.25;
// The bandwidth over the length of a run. These and kMargin are near the least integrated absolute
// error on Gaussian, flat, exponential, heavy-tailed and peaked densities of 20 to 50,000 events.
constexpr double kWidthOfCurvedRun = 0.42;
constexpr double kWidthOfLongestRun = 0.65;
// In standard deviations, beyond the largest that chance gives among the runs of one length.
constexpr double kMargin = 1.1;
// Values closer than this, relative to their size, differ only by rounding.
constexpr double kRounding = 1e-14;

/// Sums over events of w, |w| and w^2.
struct Sums {
  double weight = 0;
  double magnitude = 0;
  double square = 0;

  Sums operator+(const Sums& b) const {
    return {weight + b.weight, magnitude + b.magnitude, square + b.square};
  }
  Sums operator-(const Sums& b) const {
    return {weight - b.weight, magnitude - b.magnitude, square - b.square};
  }
};

/// Whether a third of an interval holds more or less than a third of its events, by a binomial
/// deviance above `threshold`.
bool is_uneven(const Sums& third, const Sums& whole, double threshold) {
  if (whole.square <= 0 || whole.magnitude <= 0) return false;
  // Weights become the counts that have the same excess and the same variance.
  const double unit = whole.square / whole.magnitude;
  const double count = whole.magnitude / unit;
  const double excess = (third.weight - whole.weight / 3) / unit;
  // The deviance is below twice Pearson's statistic, which spares most runs the logarithms.
  if (9 * excess * excess < threshold * count) return false;
  const double inside = std::clamp(count / 3 + excess, 0.0, count);
  const auto term = [](double seen, double expected) {
    return seen > 0 ? 2 * seen * std::log(seen / expected) : 0;
  };
  return term(inside, count / 3) + term(count - inside, 2 * count / 3) > threshold;
}

/// The different values of a sample. Equal ones count as one, so that rounded data do not look
/// like a row of peaks.
class Sample {
 public:
  Sample(std::span<const WeightedValue> events, Range span) : span_(span) {
    values_.reserve(events.size());
    before_.reserve(events.size() + 1);
    Sums sums;
    for (const auto& [x, weight] : events) {
      if (values_.empty() || x - values_.back() > kRounding * std::abs(x)) {
        values_.push_back(x);
        before_.push_back(sums);
      }
      sums = sums + Sums{weight, std::abs(weight), weight * weight};
    }
    before_.push_back(sums);
  }

  [[nodiscard]] std::size_t size() const { return values_.size(); }
  [[nodiscard]] double effective_count() const {
    return before_.back().weight * before_.back().weight / before_.back().square;
  }
  /// From the first to the last value of a run.
  [[nodiscard]] Range extent(std::size_t first, std::size_t count) const {
    return {values_[first], values_[first + count - 1]};
  }
  /// The same, widened half way to the next values.
  [[nodiscard]] Range cell(std::size_t first, std::size_t count) const {
    return {border(first), border(first + count)};
  }

  /// Compares a run with the intervals of its own length on both sides, in which a slope cancels.
  [[nodiscard]] bool is_curved(std::size_t first, std::size_t count, double threshold) const {
    // Even on its own, a run of n events has a deviance of only 2 n log 3. Most runs end here.
    const Sums run = before_[first + count] - before_[first];
    if (2 * std::log(3.0) * run.magnitude * run.magnitude < threshold * run.square) return false;
    const auto [lower, upper] = cell(first, count);
    const double length = upper - lower;
    const Sums whole = below(upper + length, first + count) - below(lower - length, first);
    return length > 0 && is_uneven(run, whole, threshold);
  }

 private:
  [[nodiscard]] double border(std::size_t i) const {
    if (i == 0) return std::max(span_.lower, values_[0] - (values_[1] - values_[0]) / 2);
    if (i < size()) return values_[i - 1] + (values_[i] - values_[i - 1]) / 2;
    return std::min(span_.upper, values_[i - 1] + (values_[i - 1] - values_[i - 2]) / 2);
  }

  /// The sums up to `x`, continued beyond the ends by the mirror images.
  [[nodiscard]] Sums below(double x, std::size_t near) const {
    if (x < span_.lower) return Sums{} - before_[rank(2 * span_.lower - x, near)];
    if (x < span_.upper) return before_[rank(x, near)];
    return before_.back() + before_.back() - before_[rank(2 * span_.upper - x, near)];
  }

  /// How many values are at most `x`. Most runs are short, so it searches outwards from `near`.
  [[nodiscard]] std::size_t rank(double x, std::size_t near) const {
    for (std::size_t reach = 16;; reach *= 8) {
      const std::size_t first = near - std::min(near, reach);
      const std::size_t end = std::min(near + reach, size());
      if ((first > 0 && x < values_[first]) || (end < size() && values_[end] <= x)) continue;
      return std::upper_bound(values_.data() + first, values_.data() + end, x) - values_.data();
    }
  }

  Range span_;
  std::vector<double> values_;
  std::vector<Sums> before_;  // Of the events below each value, and then of all.
};

/// Calls `visit` with the start of overlapping runs of `count` among `size` values.
template <class Visit>
void for_each_run(std::size_t size, std::size_t count, Visit visit) {
  const std::size_t stride = (count + 3) / 4;
  for (std::size_t first = 0; first + count < size; first += stride) visit(first);
  visit(size - count);
}

/// The bandwidth of an adaptive kernel estimate, as a function of position.
///
/// Smoothing is harmless as far as the density is a straight line. So runs of neighbouring events,
/// of all lengths, are tested for curvature, and each that shows it bounds the bandwidth nearby.
/// A narrow peak thus gets narrow kernels, and the background under it keeps wide ones.
class KernelWidths {
 public:
  /// `events` are sorted, lie in `span`, and have a positive sum of weights. They count as
  /// mirrored at the finite ends of `span`. Throws ModelError if all have one value.
  KernelWidths(std::span<const WeightedValue> events, Range span) {
    const Sample sample(events, span);
    if (sample.size() < 2) {
      throw ModelError(fmt::format(
          "kernel_estimate: all events are at {}, so they suggest no bandwidth; give one",
          events.front().x));
    }
    const auto size = static_cast<double>(sample.size());
    std::vector<Bound> bounds;
    const auto add = [&](Range run, double fraction) {
      const double length = run.upper - run.lower;
      bounds.push_back({run.lower + length / 2, fraction * length});
    };

    // Curvature may be too weak to show, so no kernel is much wider than a fraction n^(-1/5) of the
    // events. That is the rate of Silverman's rule, but outliers do not inflate it.
    const double fraction = std::pow(std::max(sample.effective_count(), 1.0), -0.2);
    const auto longest = std::max<std::size_t>(2, std::lround(fraction * size));
    for_each_run(sample.size(), longest, [&](std::size_t first) {
      add(sample.extent(first, longest), kWidthOfLongestRun);
    });

    for (std::size_t count = 2; count < longest; count += std::max<std::size_t>(1, count / 3)) {
      // There are more short runs than long ones, so chance alone takes them further.
      const double sigmas = std::sqrt(2 * std::log(size / static_cast<double>(count))) + kMargin;
      for_each_run(sample.size(), count, [&](std::size_t first) {
        if (!sample.is_curved(first, count, sigmas * sigmas)) return;
        add(sample.cell(first, count), kWidthOfCurvedRun);
      });
    }
    keep_lowest(std::move(bounds));
  }

  [[nodiscard]] double at(double x) const {
    const auto next = std::ranges::lower_bound(bounds_, x, {}, &Bound::x);
    if (next == bounds_.begin()) return next->at(x);
    const double from_left = std::prev(next)->at(x);
    return next == bounds_.end() ? from_left : std::min(from_left, next->at(x));
  }

 private:
  /// The bandwidth is at most `width` at `x`, and may grow linearly to both sides.
  struct Bound {
    double x;
    double width;

    [[nodiscard]] double at(double place) const { return width + kGrowth * std::abs(place - x); }
  };

  void keep_lowest(std::vector<Bound> bounds) {
    std::ranges::sort(bounds, {}, &Bound::x);
    for (const Bound& bound : bounds) {
      if (!bounds_.empty() && bounds_.back().at(bound.x) <= bound.width) continue;
      while (!bounds_.empty() && bound.at(bounds_.back().x) <= bounds_.back().width) {
        bounds_.pop_back();
      }
      bounds_.push_back(bound);
    }
  }

  std::vector<Bound> bounds_;  // By rising x. None lies above another.
};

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
    for (const double part : interpolation_weights(position - std::floor(position))) {
      kernels[index++].weight += weight * part;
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
