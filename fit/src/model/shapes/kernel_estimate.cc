#include <fmt/format.h>
#include <stitch/fit/densities.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <mutex>

#include "fit/src/model/shapes/curve.h"
#include "fit/src/model/shapes/kernel_table.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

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
