#pragma once

#include <vector>

#include "fit/src/model/probe.h"

// The observables of a density that take a finite set of values: its categories, and those that
// are normalised on simulated events.

namespace stitch::fit {

struct WeightedEvents {
  Columns columns;
  std::vector<double> weights;
};

/// The rows that some observables can take together. A density is relative to their weights.
struct DiscreteSet {
  WeightedEvents rows;
  bool is_simulated = false;
};

/// One for each category, and one for each Simulation. Throws DataError if a weight is negative,
/// unless `allows_negative`.
std::vector<DiscreteSet> discrete_sets(const detail::DensityNode& density,
                                       bool allows_negative = false);
/// Its other observables.
std::vector<Observable> continuous_observables(const detail::DensityNode& density);

/// Each row of `a` beside each of `b`, which run fastest.
WeightedEvents crossed(const WeightedEvents& a, const WeightedEvents& b);

}  // namespace stitch::fit
