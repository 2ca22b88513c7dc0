#include "fit/src/plot/spectra/binning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/reducer.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"
#include "support/svg/scale.h"

namespace stitch::fit {
namespace {

constexpr double kMostWholeBins = 200;

bool is_whole_number(double x) { return x == std::floor(x); }

// The extremes and a value that is not whole, if there are such. They suffice to choose an axis.
std::vector<double> outline_of(std::span<const double> values) {
  if (values.empty()) return {};
  const auto [least, most] = std::ranges::minmax(values);
  const auto fraction = std::ranges::find_if_not(values, is_whole_number);
  return {least, most, fraction == values.end() ? least : *fraction};
}

// The range, with the data's extremes for its infinite ends.
Range visible_range(Range range, std::span<const double> values) {
  if (std::isinf(range.lower)) {
    range.lower = values.empty() ? std::min(range.upper - 1, 0.0) : std::ranges::min(values);
  }
  if (std::isinf(range.upper)) range.upper = values.empty() ? 0 : std::ranges::max(values);
  if (range.upper <= range.lower) range.upper = range.lower + std::max(1.0, std::abs(range.lower));
  return range;
}

// Bins of a round width, or else of two digits, if such tile the range.
double round_bin_count(double wanted, double length) {
  const double count = length / support::round_step(length / wanted);
  const auto is_about_whole = [](double x) { return std::abs(x - std::round(x)) < 1e-6; };
  if (is_about_whole(count)) return std::round(count);
  for (long fewer = std::lround(wanted); fewer >= std::lround(0.7 * wanted); --fewer) {
    const double width = length / static_cast<double>(fewer);
    if (is_about_whole(width / std::pow(10, std::floor(std::log10(width)) - 1)))
      return static_cast<double>(fewer);
  }
  return std::round(wanted);
}

// Each stretch between two ends gets equal bins as near to the unit as can be.
std::vector<double> tiled(std::vector<double> ends, double unit, bool is_whole) {
  std::ranges::sort(ends);
  std::vector<double> edges = {ends.front()};
  for (const double end : ends) {
    const double start = edges.back();
    if (end == start) continue;
    const long count = std::max(1L, std::lround((end - start) / unit));
    for (long i = 1; i < count; ++i) {
      const double offset = (end - start) * static_cast<double>(i) / static_cast<double>(count);
      edges.push_back(start + (is_whole ? std::round(offset) : offset));
    }
    edges.push_back(end);
  }
  return edges;
}

void list_single_values(Binning& binning) {
  for (std::size_t bin = 0; bin < binning.size(); ++bin) {
    std::vector<std::string> labels;
    for (const double value : values_in_bin(binning.x, binning.edges, bin)) {
      binning.single_values[value] = bin;
      if (binning.x.is_category()) labels.push_back(state_of(binning.x, value).label);
    }
    if (binning.x.is_category()) binning.states.push_back(fmt::to_string(fmt::join(labels, ", ")));
  }
}

Binning bins_of_states(const Selection& selection, const Observable& x) {
  Binning binning{.x = x, .edges = {0}};
  for (const auto& [value, label] : x.states()) {
    if (!selection.cut.contains(x.name(), value)) continue;
    binning.single_values[value] = binning.size();
    binning.states.push_back(label);
    binning.edges.push_back(binning.edges.back() + 1);
  }
  return binning;
}

Binning bins_of_histogram(const Selection& selection, const Observable& x) {
  Binning binning{.x = x,
                  .edges = std::ranges::find(selection.axes, x.name(), &Axis::name)->edges()};
  std::vector<double>& edges = binning.edges;
  if (has_name(selection.cut_observables, x.name())) {
    const std::vector<Range> left = selection.cut.ranges_of(x);
    const auto first = std::upper_bound(edges.begin(), edges.end() - 1, left.front().lower) - 1;
    const bool has_values = takes_single_values(selection.model, x, {edges.front(), edges.back()});
    const double end =
        has_values ? std::nextafter(left.back().upper, kInfinity) : left.back().upper;
    edges = std::vector(first, std::lower_bound(first + 1, edges.end() - 1, end) + 1);
  }
  binning.unit = kInfinity;
  for (std::size_t bin = 0; bin < binning.size(); ++bin) {
    binning.unit = std::min(binning.unit, edges[bin + 1] - edges[bin]);
  }
  if (takes_single_values(selection.model, x, {edges.front(), edges.back()})) {
    list_single_values(binning);
  }
  return binning;
}

Binning bins_of_events(const Selection& selection, const Observable& x, std::size_t bins,
                       BinCountRule rule) {
  const Reducer ranks(selection.events.communicator());
  const Dataset events = selection.cut.select(selection.events);
  const std::vector<double> outline = ranks.joined(outline_of(events.column(x.name())));

  const std::vector<Range> left = selection.cut.ranges_of(x);
  Range range = visible_range({left.front().lower, left.back().upper}, outline);

  const bool is_short = range.upper - range.lower <= kMostWholeBins;
  const bool has_values = takes_single_values(selection.model, x, range);
  const bool are_counts = !outline.empty() && std::ranges::all_of(outline, is_whole_number);
  const bool is_whole = has_values || (is_short && are_counts);
  const auto padded = [&](Range one) {
    return is_whole ? Range{std::ceil(one.lower) - 0.5, std::floor(one.upper) + 0.5} : one;
  };
  range = padded(range);
  if (range.upper <= range.lower) range.upper = range.lower + 1;
  std::vector<double> ends = {range.lower, range.upper};
  for (const Range& one : transformed(left, padded)) {
    for (const double end : {one.lower, one.upper}) {
      ends.push_back(std::clamp(end, range.lower, range.upper));
    }
  }
  const double length = range.upper - range.lower;
  double unit = length / (bins > 0 ? static_cast<double>(bins)
                                   : round_bin_count(rule(selection.typical_count), length));
  if (is_whole) unit = is_short ? 1 : std::ceil(unit);
  Binning binning{.x = x, .edges = tiled(std::move(ends), unit, is_whole), .unit = unit};
  static_cast<void>(Axis(x.name(), binning.edges));  // Refuses bins that doubles cannot tell apart.
  if (has_values) list_single_values(binning);
  for (std::size_t bin = 0; is_whole && !has_values && bin < binning.size(); ++bin) {
    binning.single_values[binning.edges[bin] + 0.5] = bin;
  }
  return binning;
}

}  // namespace

std::optional<std::size_t> Binning::bin_of(double value) const {
  if (x.is_category()) {
    const auto found = single_values.find(value);
    return found == single_values.end() ? std::nullopt : std::optional(found->second);
  }
  if (value < edges.front() || value > edges.back()) return std::nullopt;
  return std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1;
}

double Binning::scale(std::size_t bin) const {
  return x.is_category() ? 1 : unit / (edges[bin + 1] - edges[bin]);
}

std::string Binning::title() const {
  return x.unit().empty() ? x.label() : fmt::format("{} [{}]", x.label(), x.unit());
}

std::string Binning::count_title() const {
  if (x.is_category()) return "events";
  if (x.unit().empty()) return fmt::format("events / {:.4g}", unit);
  return fmt::format("events / ({:.4g} {})", unit, x.unit());
}

Binning binning_of(const Selection& selection, const Observable& x, std::size_t bins,
                   BinCountRule rule) {
  Binning binning = !selection.axes.empty() ? bins_of_histogram(selection, x)
                    : x.is_category()       ? bins_of_states(selection, x)
                                            : bins_of_events(selection, x, bins, rule);
  const auto is_kept = [&](double value) {
    return x.contains(value) && selection.cut.contains(x.name(), value);
  };
  binning.is_excluded.assign(binning.size(), true);
  for (const auto& [value, bin] : binning.single_values) {
    if (is_kept(value)) binning.is_excluded[bin] = false;
  }
  for (std::size_t bin = 0; binning.single_values.empty() && bin < binning.size(); ++bin) {
    binning.is_excluded[bin] = !is_kept(std::midpoint(binning.edges[bin], binning.edges[bin + 1]));
  }
  return binning;
}

BinFinder::BinFinder(const std::vector<Binning>& axes, const Dataset& events,
                     const std::vector<Observable>& used)
    : axes_(axes), columns_(transformed(axes, [&](const Binning& axis) {
        return has_name(used, axis.x.name()) ? events.column(axis.x.name())
                                             : std::span<const double>();
      })) {}

std::optional<std::size_t> BinFinder::operator()(std::size_t row) const {
  std::size_t index = 0;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    const Binning& axis = axes_[a];
    index *= axis.size();
    if (columns_[a].empty()) continue;
    std::optional<std::size_t> bin = axis.bin_of(columns_[a][row]);
    if (!bin) return std::nullopt;
    // An interval of the cut holds its upper end, which is the lower edge of an excluded bin.
    if (*bin > 0 && axis.is_excluded[*bin] && !axis.x.is_category() &&
        columns_[a][row] == axis.edges[*bin]) {
      --*bin;
    }
    index += *bin;
  }
  return index;
}

BinContents contents_of(const Selection& selection, const std::vector<Binning>& axes) {
  const Dataset events = selection.cut.select(selection.events).within(observables_along(axes));
  const BinFinder bin_of(axes, events, observables_along(axes));
  const std::span<const double> weights = events.weights();
  const bool has_variances = selection.is_weighted && !selection.axes.empty();
  const auto variances = has_variances ? events.column(kVarianceColumn) : std::span<const double>();
  BinContents contents{std::vector<double>(bin_count_of(axes))};
  if (selection.is_weighted) contents.variances = contents.counts;
  for (std::size_t row = 0; row < events.size(); ++row) {
    const std::optional<std::size_t> bin = bin_of(row);
    if (!bin) continue;
    const double weight = weights.empty() ? 1 : weights[row];
    contents.counts[*bin] += weight;
    if (!selection.is_weighted) continue;
    contents.variances[*bin] += has_variances ? variances[row] : weight * weight;
  }
  events.communicator().sum(contents.counts, {.purpose = "filling a plot"});
  events.communicator().sum(contents.variances, {.purpose = "filling a plot"});
  return contents;
}

std::size_t bin_count_of(const std::vector<Binning>& axes) {
  std::size_t count = 1;
  for (const Binning& axis : axes) count *= axis.size();
  return count;
}

std::vector<Observable> observables_along(const std::vector<Binning>& axes) {
  return transformed(axes, [](const Binning& axis) { return axis.x; });
}

}  // namespace stitch::fit
