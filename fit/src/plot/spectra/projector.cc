#include "fit/src/plot/spectra/projector.h"

#include <fmt/format.h>
#include <stitch/fit/complex_quantity.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/expected_events.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kFewestSummaryRows = 256;
/// Up to so many events, all are taken.
constexpr std::size_t kMostExactRows = 2000;
/// These bound the memory. Each interval may need hundreds of nodes.
constexpr std::size_t kPointsAtOnce = 1U << 17U;
constexpr std::size_t kIntervalsAtOnce = 1U << 12U;
/// Beyond so many pairs, each simulated event meets only one row of the conditions.
constexpr std::size_t kMostSimulatedPairs = 1U << 22U;
constexpr std::size_t kMostStripPanels = 64;
constexpr std::size_t kMostPlaces = 1U << 30U;

double sum_of_values(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_intervals(Places& places, const Observable& x, Range interval, std::size_t bin) {
  for (const Range& range : x.ranges()) {
    const Range both{std::max(range.lower, interval.lower), std::min(range.upper, interval.upper)};
    if (both.lower >= both.upper) continue;
    places.columns[from_column(x.name())].push_back(both.lower);
    places.columns[to_column(x.name())].push_back(both.upper);
    places.weights.push_back(1);
    places.bins.push_back(bin);
  }
}

/// The events that lie on the axes of `binned`, with the columns of `kept`.
Places places_of_events(const Dataset& events, const std::vector<Observable>& kept,
                        const std::vector<Binning>& axes, const std::vector<Observable>& binned,
                        double factor) {
  const BinFinder bin_of(axes, events, binned);
  const std::span<const double> weights = events.weights();
  Places places;
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < events.size(); ++row) {
    const std::optional<std::size_t> bin = bin_of(row);
    if (!bin) continue;
    rows.push_back(row);
    places.weights.push_back(weights.empty() ? factor : factor * weights[row]);
    places.bins.push_back(*bin);
  }
  for (const Observable& x : kept) {
    places.columns[x.name()] = transformed(
        rows, [column = events.column(x.name())](std::size_t row) { return column[row]; });
  }
  return places;
}

/// Shares `count` places out among the rows, in proportion to their weights. Multiples of the
/// golden ratio spread each row's places evenly, however those are sorted.
std::vector<std::vector<std::size_t>> dealt(std::size_t count, const std::vector<double>& weights) {
  std::vector<double> ends = transformed(weights, [](double weight) { return std::abs(weight); });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<std::vector<std::size_t>> hands(weights.size());
  for (std::size_t i = 0; i < count; ++i) {
    const double spot = std::fmod(static_cast<double>(i) * std::numbers::phi, 1) * ends.back();
    hands[std::upper_bound(ends.begin(), ends.end() - 1, spot) - ends.begin()].push_back(i);
  }
  return hands;
}

}  // namespace

Projector::Projector(const Selection& selection, std::vector<Binning> axes)
    : model_(selection.model),
      axes_(std::move(axes)),
      conditions_(model_.conditions()),
      fit_range_(selection.fit_range),
      cut_(without_names(selection.cut, observables_along(axes_))),
      derived_(selection.derived) {
  for (const auto& [x, value] : derived_) {
    const bool is_used =
        has_name(observables_along(axes_), x.name()) || cut_.intervals().contains(x.name());
    if (is_used && !without(value.observables(), conditions_).empty()) drawn_.push_back(x);
  }
  take_rows(selection);
}

void Projector::take_rows(const Selection& selection) {
  const Dataset& all = selection.events;
  std::vector<Observable> observables = model_.observables();
  std::ranges::copy(drawn_, std::back_inserter(observables));
  const Dataset passing = without_names(selection.cut, observables).select(all);
  std::array<double, 4> totals = {all.sum_of_weights(), passing.sum_of_weights()};
  for (const double weight : all.weights()) {
    totals[2] += std::abs(weight);
    totals[3] += weight * weight;
  }
  if (all.has_column(kVarianceColumn)) totals[3] = sum_of_values(all.column(kVarianceColumn));
  all.communicator().sum(totals, {.purpose = "scaling a plot"});
  const auto [weight, passing_weight, magnitude, variance] = totals;
  if (selection.is_weighted && magnitude > 0 && variance > 0)
    typical_weight_ = variance / magnitude;

  // An extended model has a scale of its own, of which each event takes a share.
  const bool is_extended = model_.is_extended();
  const std::vector<Observable> binned = without(observables_along(axes_), observables);
  if (conditions_.empty() && binned.empty()) {
    rows_ = Places::neutral(!is_extended  ? passing_weight
                            : weight == 0 ? 1
                                          : passing_weight / weight);
    return;
  }
  if (is_extended && weight == 0) {
    throw node_of(model_).error(
        fmt::format("give events over which to average the condition '{}'",
                    (conditions_.empty() ? binned : conditions_)[0].name()));
  }
  const Dataset given = passing.gathered();
  check_indices(node_of(model_).all_arguments(), given, conditions_);
  rows_ = places_of_events(given, conditions_, axes_, binned, is_extended ? 1 / weight : 1);
}

const Summary& Projector::summary(std::size_t level) {
  std::vector<Observable> categories = conditions_;
  std::erase_if(categories, [](const Observable& x) { return !x.is_category(); });
  while (summaries_.size() <= level) {
    const std::size_t count = rows_.size() <= kMostExactRows
                                  ? kMostExactRows
                                  : kFewestSummaryRows << (2 * summaries_.size());
    Places& rows = summaries_.emplace_back(summary_of(rows_, count, categories)).rows;
    if (model_.is_extended() || fit_range_.is_everything() || rows.size() == 0) continue;
    if (!share_in_fit_range_) {
      share_in_fit_range_.emplace(Summand{model_, 1.0}, fit_range_, Columns(), conditions_);
    }
    const std::vector<double> shares = to_vector((*share_in_fit_range_)({}, rows.columns));
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const double share = shares[conditions_.empty() ? 0 : row];
      if (!(share > 0))
        throw node_of(model_).error("it expects no events in the range of its data");
      rows.weights[row] /= share;
    }
  }
  return summaries_[level];
}

Summand Projector::whole() const {
  return {model_, model_.is_extended() ? model_.expected_count() : 1.0};
}

std::vector<Summand> Projector::components() const {
  Density core = model_;
  while (node_of(core).is_extension()) core = Density(describe(core).parts[0]);
  std::vector<Quantity> coefficients = node_of(core).coefficients();
  if (observables_of(coefficients).empty()) {
    coefficients = transformed(model_.coefficients(), [](double one) { return Quantity(one); });
  } else {
    coefficients = transformed(elements_of(coefficients),
                               [&](const Quantity& one) { return one * whole().coefficient; });
  }
  std::vector<Summand> all;
  for (const Density& part : model_.components()) all.push_back({part, coefficients[all.size()]});
  return all;
}

bool Projector::has_curve() const {
  const Binning& axis = axes_[0];
  return drawn_.empty() && axis.single_values.empty() &&
         has_name(model_.observables(), axis.x.name()) &&
         node_of(model_).simulation(axis.x.name()) == nullptr;
}

bool Projector::differ(double a, double b, double size) const {
  return std::abs(a - b) > 0.2 * std::sqrt(typical_weight_ * (typical_weight_ + std::abs(size)));
}

Places Projector::places_along(std::size_t axis) const {
  const Binning& binning = axes_[axis];
  const std::size_t stride = axis + 1 < axes_.size() ? axes_.back().size() : 1;
  Places places;
  for (const auto& [value, bin] : binning.single_values) {
    if (!binning.x.contains(value)) continue;
    places.columns[binning.x.name()].push_back(value);
    places.weights.push_back(1);
    places.bins.push_back(bin * stride);
  }
  for (std::size_t bin = 0; binning.single_values.empty() && bin < binning.size(); ++bin) {
    add_intervals(places, binning.x, {binning.edges[bin], binning.edges[bin + 1]}, bin * stride);
  }
  return places;
}

Places Projector::simulated_events(const Simulation& simulation) const {
  const Dataset events = simulation.events();
  const std::vector<Observable>& own = simulation.observables;
  FitRange::Intervals cut = cut_.intervals();
  std::erase_if(cut, [&](const auto& entry) { return !has_name(own, entry.first); });
  return places_of_events(FitRange(std::move(cut)).select(events), own, axes_, own,
                          1 / events.sum_of_weights());
}

void Projector::prepare(Task& task, const Summand& summand) const {
  const std::size_t count = task.slow.size() * task.fast.size();
  if (count == 0) return;
  if (count > kMostPlaces) {
    throw node_of(model_).error(
        "a map would have to cross too many simulated events; plot one axis in windows of the "
        "other");
  }
  task.marginal.emplace(summand, cut_, crossed_part(task.slow, task.fast, 0, 1).columns,
                        conditions_);
}

void Projector::add_sums(Task& task, const Places& slow, const Places& rows,
                         std::vector<double>& sums) {
  const std::size_t count = slow.size() * task.fast.size();
  if (count == 0) return;
  const bool has_intervals =
      std::ranges::any_of(crossed_part(slow, task.fast, 0, 1).columns,
                          [](const auto& entry) { return entry.first.ends_with(to_column("")); });
  const std::size_t most = has_intervals ? kIntervalsAtOnce : kPointsAtOnce;
  for (std::size_t first = 0; first < count; first += most) {
    const Places places = crossed_part(slow, task.fast, first, std::min(count, first + most));
    const std::size_t step = most / places.size();
    for (std::size_t start = 0; start < rows.size(); start += step) {
      const Places given =
          crossed_part(Places::neutral(), rows, start, std::min(rows.size(), start + step));
      const Array result = task.marginal.value()(places.columns, given.columns);
      const std::span<const double> values = result.values<double>();
      // Rows without columns differ only in their bins and weights.
      const std::size_t width = given.columns.empty() ? 1 : given.size();
      for (std::size_t i = 0; i < places.size(); ++i) {
        for (std::size_t row = 0; row < given.size(); ++row) {
          sums[places.bins[i] + given.bins[row]] +=
              places.weights[i] * given.weights[row] * values[i * width + std::min(row, width - 1)];
        }
      }
    }
  }
}

std::vector<double> Projector::sums_at(Task& task, std::size_t level) {
  std::vector<double> sums(task.bin_count);
  add_sums(task, task.slow, summary(level).rows, sums);
  return sums;
}

std::vector<double> Projector::converged_sums(Task& task, std::size_t parts, std::size_t& level) {
  const auto times = static_cast<double>(parts);
  const auto agree = [&](double a, double b) { return !differ(times * a, times * b, times * b); };
  std::vector<double> sums = sums_at(task, level = 0);
  while (!summary(level).is_exact) {
    const std::vector<double> coarse = std::exchange(sums, sums_at(task, ++level));
    if (std::ranges::equal(coarse, sums, agree)) break;
  }
  return sums;
}

std::vector<double> Projector::drawn_in_bins(const Summand& summand) {
  const Places& rows = summary(summary(0).is_exact ? 0 : 2).rows;
  const double total = sum_of_values(rows.weights);
  std::vector<double> sums(bin_count_of(axes_));
  if (total == 0) return sums;
  WeightedEvents drawn = representative_events(summand.density, {rows.columns, rows.weights});
  std::vector<Dataset::Column> columns;
  for (auto& [name, column] : drawn.columns) columns.emplace_back(name, std::move(column));
  const Dataset events =
      cut_.select(with_derived(Dataset(std::move(columns)).with_weights(drawn.weights), derived_));
  const std::vector<double> coefficients = values_at(summand.coefficient, events);
  const BinFinder bin_of(axes_, events, observables_along(axes_));
  for (std::size_t row = 0; row < events.size(); ++row) {
    if (const auto bin = bin_of(row))
      sums[*bin] += total * coefficients[row] * events.weights()[row];
  }
  return sums;
}

std::vector<double> Projector::in_bins(const Summand& summand) {
  if (!drawn_.empty()) return drawn_in_bins(summand);
  Task task{.slow = Places::neutral(), .bin_count = bin_count_of(axes_)};
  bool is_simulated = false;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    const std::string& name = axes_[a].x.name();
    if (!has_name(model_.observables(), name) || task.slow.columns.contains(name)) continue;
    const std::shared_ptr<const Simulation> simulation = node_of(model_).simulation(name);
    if (simulation != nullptr && !std::exchange(is_simulated, true)) {
      if (!task.slow.columns.empty()) task.fast = std::move(task.slow);
      task.slow = simulated_events(*simulation);
    } else {
      (a == 0 ? task.slow : task.fast) =
          simulation ? simulated_events(*simulation) : places_along(a);
    }
  }
  prepare(task, summand);
  std::size_t level = 0;
  const Places& rows = summary(level).rows;
  const auto has_intervals = [](const Places& places, const Binning& axis) {
    return places.columns.contains(to_column(axis.x.name()));
  };
  if (has_intervals(task.slow, axes_[0]) && has_intervals(task.fast, axes_.back()) &&
      task.marginal.value().has_nested_integrals()) {
    if (auto sums = strips_in_bins(summand)) return *std::move(sums);
  }
  if (!is_simulated) return converged_sums(task, 1, level);
  // The simulation's own scatter is larger than the error of the coarsest summary.
  if (rows.size() <= 4 || rows.size() * task.slow.size() <= kMostSimulatedPairs) {
    return sums_at(task, level);
  }
  std::vector<double> sums(task.bin_count);
  const auto hands = dealt(task.slow.size(), rows.weights);
  double magnitude = 0;
  for (const double weight : rows.weights) magnitude += std::abs(weight);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    Places one = rows.chosen({row});
    one.weights[0] = std::copysign(magnitude, one.weights[0]);
    add_sums(task, task.slow.chosen(hands[row]), one, sums);
  }
  return sums;
}

// The integrator gives all bins one rule, which is very large for a curved edge in two observables.
// So only the second is left to it. The first gets Gauss rules, whose panels are halved in each
// strip of bins until those agree. Empty if that fails, or misses a peak.
std::optional<std::vector<double>> Projector::strips_in_bins(const Summand& summand) {
  const Binning& x = axes_[0];
  const std::size_t height = axes_[1].size();
  Task task{.fast = places_along(1), .bin_count = bin_count_of(axes_)};
  Places open = places_along(0);
  std::vector<double> sums(task.bin_count, kInfinity);
  std::size_t level = 0;
  for (std::size_t panels = 1; open.size() > 0; panels *= 2) {
    if (panels > kMostStripPanels) return std::nullopt;
    task.slow = {};
    for (std::size_t i = 0; i < open.size(); ++i) {
      const Range ends{open.columns[from_column(x.x.name())][i],
                       open.columns[to_column(x.x.name())][i]};
      const Rule rule = gauss_rule(subdivided({ends}, panels), 3);
      std::ranges::copy(rule.nodes[0], std::back_inserter(task.slow.columns[x.x.name()]));
      std::ranges::copy(rule.weights, std::back_inserter(task.slow.weights));
      task.slow.bins.resize(task.slow.size(), open.bins[i]);
    }
    if (panels == 1) prepare(task, summand);
    const std::vector<double> finer =
        panels == 1 ? converged_sums(task, 1, level) : sums_at(task, level);
    std::vector<std::size_t> unsettled;
    const auto agree = [&](double a, double b) { return !differ(a, b, b); };
    const auto strip = [&](auto& all, std::size_t i) {
      return std::span(all).subspan(open.bins[i], height);
    };
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (!std::ranges::equal(strip(sums, i), strip(finer, i), agree)) unsettled.push_back(i);
    }
    for (std::size_t i = 0; i < open.size(); ++i)
      std::ranges::copy(strip(finer, i), strip(sums, i).begin());
    open = open.chosen(unsettled);
  }
  std::ranges::replace(sums, kInfinity, 0.0);
  const double whole = on_all_axes(summand, level);
  return differ(sum_of_values(sums), whole, whole) ? std::nullopt : std::optional(sums);
}

double Projector::on_all_axes(const Summand& summand, std::size_t level) {
  Task all{.slow = Places::neutral(), .bin_count = 1};
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    const Observable& x = axes_[a].x;
    const Range stretch{axes_[a].edges.front(), axes_[a].edges.back()};
    if (stretch.lower <= x.lower() && x.upper() <= stretch.upper) continue;
    add_intervals((a == 0 ? all.slow : all.fast) = {}, x, stretch, 0);
  }
  prepare(all, summand);
  return sums_at(all, level)[0];
}

std::vector<double> Projector::in_parts(const Summand& summand, std::size_t parts) {
  const Binning& axis = axes_[0];
  Task task{.bin_count = axis.size() * parts};
  for (std::size_t i = 0; i < task.bin_count; ++i) {
    const double start = axis.edges[i / parts];
    const double width = (axis.edges[i / parts + 1] - start) / static_cast<double>(parts);
    const double middle = start + (static_cast<double>(i % parts) + 0.5) * width;
    if (!axis.x.contains(middle)) continue;
    task.slow.columns[axis.x.name()].push_back(middle);
    task.slow.weights.push_back(width);
    task.slow.bins.push_back(i);
  }
  prepare(task, summand);
  std::size_t level = 0;
  std::vector<double> events = converged_sums(task, parts, level);
  level_unresolved_bins(summand, level, events);
  return events;
}

// The points of a curve may miss a narrow peak, or hit it and overstate its area. Where they
// misjudge a bin's content, that bin is drawn flat, at its true mean density.
void Projector::level_unresolved_bins(const Summand& summand, std::size_t level,
                                      std::vector<double>& events) {
  const Binning& axis = axes_[0];
  if (node_of(model_).is_discrete(axis.x.name())) return;
  const double whole = on_all_axes(summand, level);
  if (!differ(sum_of_values(events), whole, whole / static_cast<double>(axis.size()))) return;

  Task each{.slow = places_along(0), .bin_count = axis.size()};
  prepare(each, summand);
  const std::vector<double> exact = sums_at(each, level);
  const std::size_t parts = events.size() / axis.size();
  for (std::size_t bin = 0; bin < axis.size(); ++bin) {
    const std::span<double> own = std::span(events).subspan(bin * parts, parts);
    if (!differ(sum_of_values(own), exact[bin], exact[bin])) continue;
    std::ranges::fill(own, exact[bin] / static_cast<double>(parts));
  }
}

}  // namespace stitch::fit
