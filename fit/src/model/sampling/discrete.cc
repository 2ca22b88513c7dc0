#include "fit/src/model/sampling/discrete.h"

#include <fmt/format.h>

#include <algorithm>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

WeightedEvents rows_of_simulation(const Simulation& simulation) {
  const Dataset events = simulation.events();
  WeightedEvents rows{.weights = std::vector(events.size(), 1.0)};
  std::ranges::copy(events.weights(), rows.weights.begin());
  for (double total = events.sum_of_weights(); double& weight : rows.weights) weight /= total;
  for (const Observable& x : simulation.observables) {
    const std::span<const double> column = events.column(x.name());
    rows.columns[x.name()].assign(column.begin(), column.end());
  }
  return rows;
}

}  // namespace

std::vector<DiscreteSet> discrete_sets(const detail::DensityNode& density, bool allows_negative) {
  std::vector<DiscreteSet> sets;
  for (const Observable& x : density.observables()) {
    const std::shared_ptr<const Simulation> simulation = density.simulation(x.name());
    if (simulation == nullptr && x.is_category()) {
      const auto values = transformed(x.states(), [](const State& one) { return one.value; });
      sets.push_back({{{{x.name(), values}}, std::vector(values.size(), 1.0)}});
    }
    if (simulation == nullptr || simulation->observables[0].name() != x.name()) continue;
    sets.push_back({rows_of_simulation(*simulation), true});
    if (allows_negative || std::ranges::min(sets.back().rows.weights) >= 0) continue;
    throw DataError(fmt::format(
        "no events can be drawn from '{}', since some of its simulated events have negative "
        "weights; make a density without those for toys",
        density.name()));
  }
  return sets;
}

std::vector<Observable> continuous_observables(const detail::DensityNode& density) {
  std::vector<Observable> observables = density.observables();
  std::erase_if(observables, [&](const Observable& x) {
    return x.is_category() || density.simulation(x.name()) != nullptr;
  });
  return observables;
}

WeightedEvents crossed(const WeightedEvents& a, const WeightedEvents& b) {
  WeightedEvents both;
  for (const auto& [name, column] : a.columns) {
    std::vector<double>& longer = both.columns[name];
    for (const double value : column) longer.insert(longer.end(), b.weights.size(), value);
  }
  for (const double weight : a.weights) {
    for (const auto& [name, column] : b.columns) {
      std::vector<double>& longer = both.columns[name];
      longer.insert(longer.end(), column.begin(), column.end());
    }
    for (const double other : b.weights) both.weights.push_back(weight * other);
  }
  return both;
}

}  // namespace stitch::fit
