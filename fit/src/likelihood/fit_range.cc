#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/fit_range.h>

#include <algorithm>
#include <numeric>

#include "fit/src/data/bins.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/lists.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

std::vector<Range> united(const std::string& name, std::vector<Range> intervals) {
  require(!intervals.empty(), "the fit range leaves nothing of '{}'", name);
  for (const auto& [lower, upper] : intervals) {
    require(lower <= upper && lower < kInfinity && upper > -kInfinity,
            "the fit range of '{}' has the empty interval [{}, {}]", name, lower, upper);
  }
  std::ranges::sort(intervals, {}, &Range::lower);
  std::vector<Range> result = {intervals.front()};
  for (const Range& next : intervals) {
    if (next.lower > result.back().upper) result.push_back(next);
    result.back().upper = std::max(result.back().upper, next.upper);
  }
  return result;
}

std::vector<Range> common_part(const std::vector<Range>& first, const std::vector<Range>& second) {
  std::vector<Range> result;
  for (const Range& a : first) {
    for (const Range& b : second) {
      const Range both{std::max(a.lower, b.lower), std::min(a.upper, b.upper)};
      if (both.lower <= both.upper) result.push_back(both);
    }
  }
  return result;
}

// Without branches, since events fall in and out of side bands at random.
bool lies_in(const std::vector<Range>& intervals, double value) {
  int count = 0;
  for (const auto& [lower, upper] : intervals) count += int{lower <= value} & int{value <= upper};
  return count > 0;
}

// A single value selects the bin that holds it.
bool selects_bin(const std::vector<Range>& intervals, Range bin) {
  const auto is_value_in_bin = [&](Range one) {
    return one.lower == one.upper && bin.lower <= one.lower && one.lower < bin.upper;
  };
  return lies_in(intervals, std::midpoint(bin.lower, bin.upper)) ||
         std::ranges::any_of(intervals, is_value_in_bin);
}

}  // namespace

FitRange::FitRange(Intervals intervals) : intervals_(std::move(intervals)) {
  const support::StandardFloatMode float_mode;
  for (auto& [name, own] : intervals_) own = united(name, std::move(own));
}

FitRange::FitRange(const Observable& observable, std::vector<Range> intervals)
    : FitRange(Intervals{{observable.name(), std::move(intervals)}}) {}

FitRange FitRange::excluding(const Observable& observable, Range window) {
  const support::StandardFloatMode float_mode;
  require(window.lower < window.upper, "the window [{}, {}] of '{}' is empty", window.lower,
          window.upper, observable.name());
  std::vector<Range> sides;
  if (window.lower > -kInfinity) sides.push_back({-kInfinity, window.lower});
  if (window.upper < kInfinity) sides.push_back({window.upper, kInfinity});
  return {observable, std::move(sides)};
}

FitRange FitRange::states(const Observable& observable, const std::vector<double>& values) {
  return {observable, transformed(values, [](double value) { return Range{value, value}; })};
}

FitRange FitRange::intersect(const FitRange& a, const FitRange& b) {
  const support::StandardFloatMode float_mode;
  Intervals both = a.intervals_;
  for (const auto& [name, intervals] : b.intervals_) {
    const auto [place, is_new] = both.emplace(name, intervals);
    if (!is_new) place->second = common_part(place->second, intervals);
  }
  return FitRange(std::move(both));
}

bool FitRange::contains(const std::string& name, double value) const {
  const support::StandardFloatMode float_mode;
  const auto found = intervals_.find(name);
  return found == intervals_.end() || lies_in(found->second, value);
}

std::vector<Range> FitRange::ranges_of(const Observable& observable) const {
  const support::StandardFloatMode float_mode;
  const auto found = intervals_.find(observable.name());
  if (found == intervals_.end()) return observable.ranges();
  return common_part(observable.ranges(), found->second);
}

Dataset FitRange::select(const Dataset& events) const {
  const support::StandardFloatMode float_mode;
  if (is_everything()) return events;
  std::vector<std::uint8_t> is_kept(events.size(), 1);
  for (const auto& [name, intervals] : intervals_) {
    const std::span<const double> column = events.column(name);
    for (std::size_t row = 0; row < column.size(); ++row) {
      is_kept[row] &= static_cast<std::uint8_t>(lies_in(intervals, column[row]));
    }
  }
  const auto count = static_cast<std::size_t>(std::ranges::count(is_kept, 1));
  if (count == events.size()) return events;
  const auto kept_rows = [&](std::span<const double> all) {
    std::vector<double> kept(count);
    for (std::size_t row = 0, next = 0; next < count; next += is_kept[row++]) kept[next] = all[row];
    return kept;
  };
  Dataset result(transformed(events.names(), [&](const std::string& name) {
    return Dataset::Column(name, kept_rows(events.column(name)));
  }));
  if (events.is_weighted()) result = result.with_weights(kept_rows(events.weights()));
  return result.as_share(events.communicator());
}

Histogram FitRange::select(const Histogram& histogram) const {
  const support::StandardFloatMode float_mode;
  const std::vector<Axis>& axes = histogram.axes();
  std::vector<double> counts = histogram.counts();
  std::vector<double> variances = histogram.variances();
  for (const auto& [name, intervals] : intervals_) {
    const auto axis = std::ranges::find(axes, name, &Axis::name);
    require<DataError>(axis != axes.end(), "the histogram has no axis for the observable '{}'",
                       name);
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
      if (selects_bin(intervals, bin_ranges(axes, bin)[axis - axes.begin()])) continue;
      counts[bin] = 0;
      if (!variances.empty()) variances[bin] = 0;
    }
  }
  return {axes, std::move(counts), std::move(variances)};
}

std::string to_string(const FitRange& range) {
  if (range.is_everything()) return "everything";
  const auto interval = [](Range one) {
    return one.lower == one.upper ? fmt::to_string(one.lower)
                                  : fmt::format("[{}, {}]", one.lower, one.upper);
  };
  const auto clauses = transformed(range.intervals(), [&](const auto& entry) {
    return fmt::format("{} in {}", entry.first,
                       fmt::join(transformed(entry.second, interval), " or "));
  });
  return fmt::format("{}", fmt::join(clauses, ", and "));
}

}  // namespace stitch::fit
