#include <fmt/format.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <mutex>
#include <set>

#include "fit/src/model/interpolation.h"
#include "fit/src/model/shapes/curve.h"
#include "fit/src/model/shapes/kernels.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kSpareEntries = 2 * kTableMargin + 1;
constexpr double kMaxEntries = 4e6;

Range reach_of(const Kernel& kernel) {
  const double reach = kKernelReach * kernel.width;
  return {kernel.centre - reach, kernel.centre + reach};
}

/// The step that the table needs from `start` on; 0 if no kernel reaches there.
struct Need {
  double start;
  double step;
};

// Steps are the finest times a power of two, so that there are few changes.
std::vector<Need> needs_of(std::span<const Kernel> kernels, double least_width) {
  struct Change {
    double x;
    double step;
    bool is_start;
  };
  std::vector<Change> changes;
  for (const Kernel& kernel : kernels) {
    const int octave = std::ilogb(kernel.width / least_width);
    const double step = std::ldexp(least_width / kStepsPerWidth, octave);
    changes.push_back({reach_of(kernel).lower, step, true});
    changes.push_back({reach_of(kernel).upper, step, false});
  }
  std::ranges::sort(changes, {}, &Change::x);
  std::vector<Need> needs;
  std::multiset<double> steps;
  for (const auto& [x, step, is_start] : changes) {
    if (is_start) {
      steps.insert(step);
    } else {
      steps.erase(steps.find(step));
    }
    const double finest = steps.empty() ? 0 : *steps.begin();
    if (needs.empty() || needs.back().step != finest) needs.push_back({x, finest});
  }
  return needs;
}

/// A sum of Gaussians as a table, so that evaluating it costs the same for any number of them.
///
/// The line is cut into segments, each with a step that suits the narrowest kernel that reaches it.
/// So neither a narrow peak nor a far outlier makes the table large.
class KernelTable {
 public:
  /// Throws ModelError if the kernels are too narrow for a table.
  explicit KernelTable(std::span<const Kernel> kernels)
      : narrowest_(std::ranges::min(kernels, {}, &Kernel::width)) {
    for (const Kernel& kernel : kernels) {
      const auto [lower, upper] = reach_of(kernel);
      if (std::isnormal(upper - lower) && kernel.centre + kernel.width != kernel.centre) continue;
      throw ModelError(fmt::format(
          "kernel_estimate: a kernel of width {} at {} is beyond what float64 resolves; give "
          "another bandwidth, or narrow the range",
          kernel.width, kernel.centre));
    }
    lay_out(kernels);
    for (const Kernel& kernel : kernels) {
      const auto [lower, upper] = reach_of(kernel);
      auto segment = std::prev(std::ranges::upper_bound(segments_, lower, {}, &Segment::start));
      for (; segment != segments_.end() && segment->start < upper; ++segment) {
        if (segment->steps > 0) add(kernel, *segment);
      }
    }
  }

  /// The sum at `x`, or 0 where it is negative.
  [[nodiscard]] Value operator()(const Value& x) const {
    std::vector<double> starts;
    std::vector<double> scales;
    std::vector<double> offsets;
    for (const Segment& segment : segments_) {
      starts.push_back(segment.start);
      scales.push_back(segment.steps > 0 ? 1 / segment.step : 0);
      offsets.push_back(static_cast<double>(segment.offset));
    }
    const auto constant = [&](std::span<const double> all) {
      return x.graph().constant(Array::copy(all));
    };
    const Value index = searchsorted(constant(std::span(starts).subspan(1)), x, Side::kRight);
    const auto of_segment = [&](std::span<const double> all) {
      return gather(constant(all), index);
    };
    const Value distance = clip(x, starts.front(), starts.back()) - of_segment(starts);
    const Value position = of_segment(offsets) + distance * of_segment(scales);
    return maximum(interpolate(constant(values_), position), 0.0);
  }

  /// Cuts between which the sum has no sharp feature, and the narrowest kernel for a scale.
  [[nodiscard]] std::vector<ShapeHint> hints() const {
    constexpr std::size_t kMostCuts = 1024;
    const std::size_t stride = std::max<std::size_t>(64, values_.size() / kMostCuts);
    std::vector<ShapeHint> all = {{narrowest_.centre, narrowest_.width}};
    for (const Segment& segment : std::span(segments_).subspan(1)) {
      all.push_back({segment.start});
      for (std::size_t i = stride; i < segment.steps; i += stride) {
        all.push_back({segment.start + static_cast<double>(i) * segment.step});
      }
    }
    return all;
  }

 private:
  struct Segment {
    double start = 0;
    /// No kernel reaches a segment without steps.
    std::size_t steps = 0;
    double step = 0;
    /// Its entry at `start` is `values_[offset + kTableMargin]`.
    std::size_t offset = 0;
  };

  void lay_out(std::span<const Kernel> kernels) {
    const std::vector<Need> needs = needs_of(kernels, narrowest_.width);
    // Segments without steps share the zeros at the start of the table.
    std::size_t size = kSpareEntries;
    segments_.push_back({.start = needs.front().start});
    for (std::size_t i = 0; i < needs.size(); ++i) {
      Segment& segment = segments_.emplace_back(Segment{.start = needs[i].start});
      const double length = needs[i].step > 0 ? needs[i + 1].start - needs[i].start : 0;
      if (length == 0) continue;
      const double steps = std::ceil(length / needs[i].step);
      if (static_cast<double>(size) + steps > kMaxEntries) {
        throw ModelError(fmt::format(
            "kernel_estimate: the bandwidth {} is too small for data from {} to {}; give "
            "a larger one",
            narrowest_.width, needs.front().start, needs.back().start));
      }
      segment.steps = static_cast<std::size_t>(steps);
      segment.step = length / steps;
      segment.offset = size;
      size += segment.steps + kSpareEntries;
    }
    values_.resize(size);
  }

  void add(const Kernel& kernel, const Segment& segment) {
    const double dz = segment.step / kernel.width;
    const double first_z = (segment.start - kernel.centre) / kernel.width - kTableMargin * dz;
    const auto entry_at = [&](double z) {
      const auto size = static_cast<double>(segment.steps + kSpareEntries);
      return static_cast<std::size_t>(std::clamp(std::ceil((z - first_z) / dz), 0.0, size));
    };
    // On a grid, a Gaussian takes two products for each entry. Short blocks keep rounding small.
    constexpr std::size_t kBlock = 128;
    const double decay = std::exp(-dz * dz);
    const std::size_t end = entry_at(kKernelReach);
    for (std::size_t entry = entry_at(-kKernelReach); entry < end;) {
      const double z = first_z + static_cast<double>(entry) * dz;
      double height = kernel.weight * (narrowest_.width / kernel.width) * std::exp(-0.5 * z * z);
      double ratio = std::exp(-dz * (z + dz / 2));
      for (const std::size_t stop = std::min(entry + kBlock, end); entry < stop; ++entry) {
        values_[segment.offset + entry] += height;
        height *= ratio;
        ratio *= decay;
      }
    }
  }

  Kernel narrowest_;
  std::vector<Segment> segments_;  // Each ends where the next starts. The outer two have no steps.
  std::vector<double> values_;
};

/// Without those of weight 0. The largest weight becomes 1, so that squares cannot overflow.
std::vector<WeightedValue> sorted_events(const Dataset& data, const std::string& name) {
  const std::span<const double> values = data.column(name);
  double largest = 0;
  for (const double weight : data.weights()) largest = std::max(largest, std::abs(weight));
  std::vector<WeightedValue> events;
  events.reserve(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    const double weight = data.is_weighted() ? data.weights()[row] / largest : 1;
    if (std::abs(weight) > 0) events.push_back({values[row], weight});
  }
  boost::sort::pdqsort_branchless(events.begin(), events.end(),
                                  [](WeightedValue a, WeightedValue b) { return a.x < b.x; });
  return events;
}

/// Keeps the events, since a wider range takes in more of them and moves the mirrors.
class KernelEstimate {
 public:
  KernelEstimate(const Observable& x, const Dataset& data, std::optional<double> bandwidth)
      : x_(x),
        events_(sorted_events(data.gathered(), x.name())),
        bandwidth_(bandwidth),
        first_span_(span()),
        first_table_(tabulate(first_span_)) {}

  /// For the observable's present range. A part of the first range keeps the first estimate, which
  /// has seen the events on both sides of the new ends.
  [[nodiscard]] std::shared_ptr<const KernelTable> table() {
    const Range wanted{std::min(span().lower, first_span_.lower),
                       std::max(span().upper, first_span_.upper)};
    if (wanted == first_span_) return first_table_;
    const std::scoped_lock lock(mutex_);
    if (!wider_table_ || wanted != wider_span_) wider_table_ = tabulate(wanted);
    wider_span_ = wanted;
    return wider_table_;
  }

 private:
  [[nodiscard]] Range span() const { return {x_.lower(), x_.upper()}; }

  [[nodiscard]] std::shared_ptr<const KernelTable> tabulate(Range span) const {
    const std::span<const WeightedValue> events(
        std::ranges::lower_bound(events_, span.lower, {}, &WeightedValue::x),
        std::ranges::upper_bound(events_, span.upper, {}, &WeightedValue::x));
    double total = 0;
    for (const WeightedValue& event : events) total += event.weight;
    if (total <= 0) {
      throw DataError(fmt::format(
          "kernel_estimate: {} in the range of '{}'",
          events.empty() ? "there are no events" : "the weights do not add up to a positive number",
          x_.name()));
    }
    return std::make_shared<const KernelTable>(bandwidth_ ? fixed_kernels(events, span, *bandwidth_)
                                                          : adaptive_kernels(events, span));
  }

  Observable x_;
  std::vector<WeightedValue> events_;
  std::optional<double> bandwidth_;
  Range first_span_;
  std::shared_ptr<const KernelTable> first_table_;
  std::mutex mutex_;
  Range wider_span_;
  std::shared_ptr<const KernelTable> wider_table_;
};

}  // namespace

Density kernel_estimate(const Observable& x, const Dataset& data, std::optional<double> bandwidth) {
  const support::StandardFloatMode float_mode;
  if (bandwidth && (*bandwidth <= 0 || !std::isnormal(*bandwidth))) {
    throw ModelError(
        fmt::format("kernel_estimate: the bandwidth is {}; give a positive one", *bandwidth));
  }
  const auto estimate = std::make_shared<KernelEstimate>(x, data, bandwidth);
  const auto shape = [estimate](const Value& at, const Arguments& /*unused*/) {
    return Height{{}, (*estimate->table())(at)};
  };
  const auto hints = [estimate](const std::vector<Quantity>& /*unused*/) {
    return estimate->table()->hints();
  };
  return make_curve({.kind = "kernel_estimate", .arguments = {x}, .argument_names = {"x"}},
                    {.shape = shape, .hints = hints});
}

}  // namespace stitch::fit
