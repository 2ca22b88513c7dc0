#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/histogram.h>

#include <algorithm>
#include <cmath>

#include "fit/src/data/bins.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMaxBins = 100'000'000;

/// Each state is at the centre of a bin. Where they are unevenly spaced, empty bins lie between.
std::vector<double> edges_of_states(const Observable& x) {
  double half = 0.5;
  for (std::size_t i = 1; i < x.ranges().size(); ++i) {
    const double own = 0.5 * (x.ranges()[i].lower - x.ranges()[i - 1].lower);
    half = i == 1 ? own : std::min(half, own);
  }
  std::vector<double> edges;
  for (const Range& state : x.ranges()) {
    if (edges.empty() || state.lower - half > edges.back() + 1e-9 * half)
      edges.push_back(state.lower - half);
    edges.push_back(state.lower + half);
  }
  return edges;
}

std::vector<double> equal_edges(const Observable& x, std::size_t bin_count) {
  const support::StandardFloatMode float_mode;
  if (x.is_category() && bin_count == x.states().size()) return edges_of_states(x);
  if (x.is_category()) {
    throw DataError(fmt::format("axis '{}': the category has {} states, so it cannot have {} bins",
                                x.name(), x.states().size(), bin_count));
  }
  if (!std::isfinite(x.upper() - x.lower())) {
    throw DataError(fmt::format("axis '{}': equal bins need a finite range", x.name()));
  }
  if (bin_count == 0 || bin_count > kMaxBins) {
    throw DataError(fmt::format("axis '{}': the number of bins must be from 1 to {}, not {}",
                                x.name(), kMaxBins, bin_count));
  }
  std::vector<double> edges(bin_count + 1, x.upper());
  for (std::size_t i = 0; i < bin_count; ++i) {
    edges[i] = x.lower() +
               (x.upper() - x.lower()) * static_cast<double>(i) / static_cast<double>(bin_count);
  }
  return edges;
}

std::size_t checked_bin_count(const std::vector<Axis>& axes) {
  if (axes.empty()) throw DataError("a histogram needs an axis");
  std::size_t count = 1;
  for (const Axis& axis : axes) {
    if (std::ranges::count(axes, axis.name(), &Axis::name) > 1) {
      throw DataError(fmt::format("a histogram has two axes named '{}'", axis.name()));
    }
    count *= axis.bin_count();
    if (count > kMaxBins) throw DataError(fmt::format("a histogram has at most {} bins", kMaxBins));
  }
  return count;
}

void check_bins(const std::vector<double>& values, std::size_t bin_count, std::string_view what,
                double lowest) {
  if (values.size() != bin_count) {
    throw DataError(
        fmt::format("a histogram of {} bins has {} {}s", bin_count, values.size(), what));
  }
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (!std::isfinite(values[bin]) || values[bin] < lowest) {
      throw DataError(fmt::format("the {} of bin {} is {}", what, bin + 1, values[bin]));
    }
  }
}

std::optional<std::size_t> find_bin(const std::vector<Axis>& axes,
                                    const std::vector<std::span<const double>>& columns,
                                    std::size_t row) {
  std::size_t bin = 0;
  for (std::size_t a = 0; a < axes.size(); ++a) {
    const std::vector<double>& edges = axes[a].edges();
    const double x = columns[a][row];
    if (x < edges.front() || x > edges.back()) return std::nullopt;
    const auto above = std::upper_bound(edges.begin(), edges.end() - 1, x);
    bin = bin * axes[a].bin_count() + (above - edges.begin() - 1);
  }
  return bin;
}

}  // namespace

Axis::Axis(std::string name, std::vector<double> edges)
    : name_(std::move(name)), edges_(std::move(edges)) {
  const support::StandardFloatMode float_mode;
  if (edges_.size() < 2) throw DataError(fmt::format("axis '{}' needs at least two edges", name_));
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    if (!std::isfinite(edges_[i]) || (i > 0 && edges_[i] <= edges_[i - 1])) {
      throw DataError(fmt::format("axis '{}': edges must be finite and rising, but edge {} is {}",
                                  name_, i + 1, edges_[i]));
    }
  }
}

Axis::Axis(const Observable& observable, std::size_t bin_count)
    : Axis(observable.name(), equal_edges(observable, bin_count)) {}

Histogram::Histogram(std::vector<Axis> axes, std::vector<double> counts,
                     std::vector<double> variances)
    : axes_(std::move(axes)), counts_(std::move(counts)), variances_(std::move(variances)) {
  const support::StandardFloatMode float_mode;
  check_bins(counts_, checked_bin_count(axes_), "count", -kInfinity);
  if (!variances_.empty()) check_bins(variances_, counts_.size(), "variance", 0);
}

Histogram::Histogram(std::vector<Axis> axes, const Dataset& events)
    : axes_(std::move(axes)), counts_(checked_bin_count(axes_)) {
  const support::StandardFloatMode float_mode;
  if (events.is_weighted()) variances_.resize(counts_.size());
  std::vector<std::span<const double>> columns;
  columns.reserve(axes_.size());
  for (const Axis& axis : axes_) columns.push_back(events.column(axis.name()));
  for (std::size_t row = 0; row < events.size(); ++row) {
    const std::optional<std::size_t> bin = find_bin(axes_, columns, row);
    if (!bin) continue;
    const double weight = events.is_weighted() ? events.weights()[row] : 1.0;
    counts_[*bin] += weight;
    if (events.is_weighted()) variances_[*bin] += weight * weight;
  }
  events.communicator().sum(counts_, {.purpose = "filling a histogram"});
  events.communicator().sum(variances_, {.purpose = "filling a histogram"});
}

std::vector<Range> bin_ranges(const std::vector<Axis>& axes, std::size_t bin) {
  std::vector<Range> ranges(axes.size());
  for (std::size_t a = axes.size(); a-- > 0; bin /= axes[a].bin_count()) {
    const std::size_t index = bin % axes[a].bin_count();
    ranges[a] = {axes[a].edges()[index], axes[a].edges()[index + 1]};
  }
  return ranges;
}

double length_in_range(Range bin, const Observable& x) {
  double length = 0;
  for (const Range& range : x.ranges()) {
    length += std::max(0.0, std::min(bin.upper, range.upper) - std::max(bin.lower, range.lower));
  }
  return length;
}

std::vector<Observable> observables_of_axes(const std::vector<Axis>& axes,
                                            const std::vector<Observable>& observables) {
  for (const Observable& observable : observables) {
    if (std::ranges::count(axes, observable.name(), &Axis::name) == 0) {
      throw DataError(
          fmt::format("the histogram has no axis for the observable '{}'", observable.name()));
    }
  }
  std::vector<Observable> ordered;
  for (const Axis& axis : axes) {
    const auto found = std::ranges::find(observables, axis.name(), &Observable::name);
    if (found == observables.end()) {
      throw DataError(fmt::format(
          "the histogram's axis '{}' is no observable of the model; sum over it", axis.name()));
    }
    ordered.push_back(*found);
  }
  return ordered;
}

}  // namespace stitch::fit
