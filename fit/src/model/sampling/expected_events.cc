#include "fit/src/model/sampling/expected_events.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

using detail::DensityNode;

constexpr double kMaxEvents = 0x1p20;
constexpr double kMaxDiscreteEvents = 0x1p26;
constexpr std::size_t kEventsOfLargeToy = 1U << 20U;
constexpr std::size_t kMaxGivenRows = 256;

/// Cells of width 1 around the whole numbers that are in range and not negligible.
Ranges whole_numbers(const DensityNode& density, const Observable& x, Range window,
                     const ParameterValues& values) {
  double last = 0;
  for (const auto& [centre, width] : density.hints(x.name())) {
    const double reach =
        std::ranges::max(values_of({all_components(centre + 12 * width + 30)}, values));
    last = std::max(last, reach + std::max(0.0, x.ranges().back().lower));
  }
  if (!(last < 1e7)) throw density.error("it reaches too many whole numbers to sum over");
  Ranges cells;
  for (int i = 0; i <= last; ++i) {
    if (x.contains(i) && window.lower <= i && i <= window.upper)
      cells.push_back({i - 0.5, i + 0.5});
  }
  return cells;
}

/// Each row of `given` beside each node of a rule for the continuous observables, weighted by the
/// density.
WeightedEvents weigh(const DensityNode& density, const Rule& rule, const WeightedEvents& given,
                     Probe& probe) {
  const std::vector<Observable> observables = continuous_observables(density);
  WeightedEvents nodes{.weights = rule.weights};
  for (std::size_t a = 0; a < observables.size(); ++a) {
    nodes.columns[observables[a].name()] = rule.nodes[a];
  }
  const WeightedEvents events = crossed(given, nodes);
  const auto heights = non_negative_heights(density, probe, events.columns, events.weights);
  std::vector<std::size_t> kept;
  std::vector<double> weights;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    const double weight = events.weights[i] * heights[i];
    if (std::abs(weight) < 1e-20) continue;
    kept.push_back(i);
    weights.push_back(weight);
  }
  return {rows_of(events.columns, kept), std::move(weights)};
}

/// Few enough rows, with weights that add up to 1. Without conditions, one empty row.
WeightedEvents thinned(const WeightedEvents& given) {
  if (given.columns.empty()) return {{}, {1.0}};
  std::vector<std::size_t> rows;
  std::vector<double> weights;
  const std::size_t count = given.weights.size();
  for (std::size_t row = 0; row < count; row += 1 + (count - 1) / kMaxGivenRows) {
    rows.push_back(row);
    weights.push_back(given.weights[row]);
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return {rows_of(given.columns, rows), std::move(weights)};
}

}  // namespace

Rule line_rule(const DensityNode& density, const Observable& x, Range window, Probe& probe,
               const ParameterValues& values) {
  if (x.is_category()) {
    Rule rule{{{}}, {}};
    for (const auto& [value, label] : x.states()) {
      if (window.lower <= value && value <= window.upper) rule.nodes[0].push_back(value);
    }
    rule.weights.assign(rule.nodes[0].size(), 1.0);
    return rule;
  }
  if (density.is_discrete(x.name()))
    return gauss_rule(whole_numbers(density, x, window, values), 1);
  return kronrod_rule(probe.adapted_panels(density, x, window));
}

WeightedEvents expected_events(const Density& density, const ParameterValues& values,
                               const WeightedEvents& given) {
  const DensityNode& node = node_of(density);
  WeightedEvents rows = thinned(given);
  const std::vector<Observable> observables = continuous_observables(node);
  for (const DiscreteSet& set : discrete_sets(node, true)) {
    const double count = static_cast<double>(rows.weights.size() * set.rows.weights.size());
    if (count > (observables.empty() ? kMaxDiscreteEvents : kMaxDiscreteEvents / 256)) {
      throw node.error("its expected events would be too many to list; use toys");
    }
    rows = crossed(rows, set.rows);
  }
  Probe probe(node, values);
  if (observables.empty()) return weigh(node, {{}, {1.0}}, rows, probe);
  if (node.coordinates().size() == 1) {
    return weigh(node, line_rule(node, observables[0], {}, probe, values), rows, probe);
  }
  // The weights must add up to 1, which shows how much of the density a grid has missed.
  WeightedEvents events;
  const auto missed_on = [&](const std::vector<Ranges>& axes) {
    const double max_nodes = kMaxEvents / static_cast<double>(rows.weights.size());
    double missed = 1;
    for (int level = 0; const std::optional<Rule> rule = rule_at_level(axes, level, max_nodes);
         ++level) {
      events = weigh(node, *rule, rows, probe);
      missed = std::abs(std::accumulate(events.weights.begin(), events.weights.end(), -1.0));
      if (missed < 1e-9) break;
    }
    return missed;
  };
  double missed = missed_on(probe.coarse_grid(node));
  if (missed > Meshes::kLargestError && node.conditions().empty()) {
    missed = missed_on(projected_grid(node, values));
  }
  // A negative part counts as zero, which adds to the sum.
  if (missed > Meshes::kLargestError + 2 * kMostNegativeShare) {
    throw node.error(
        "it has a feature that is too narrow for a grid of expected events; bin the data, or use "
        "toys");
  }
  return events;
}

WeightedEvents representative_events(const Density& density, const WeightedEvents& given) {
  if (given.columns.empty() && continuous_observables(node_of(density)).empty()) {
    return expected_events(density, {}, given);
  }
  Random random(0);
  std::vector<std::size_t> rows(given.columns.empty() ? 0 : kEventsOfLargeToy);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = i * given.weights.size() / rows.size();
  WeightedEvents events{rows_of(given.columns, rows), std::vector(kEventsOfLargeToy, 1.0)};
  make_sampler(density, {})(kEventsOfLargeToy, events.columns, random);
  for (std::size_t i = 0; i < rows.size(); ++i) events.weights[i] = given.weights[rows[i]];
  const double total = std::reduce(events.weights.begin(), events.weights.end());
  for (double& weight : events.weights) weight /= total;
  return events;
}

}  // namespace stitch::fit
