#pragma once

#include <stitch/fit/dataset.h>
#include <stitch/fit/quantity.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stitch::fit {

/// The ends of an interval, which broadcast against each other. An empty one is infinite.
struct Bounds {
  Value lower;
  Value upper;
};

/// Simulated events. A mean over them takes the place of an integral over their observables.
struct Simulation {
  Dataset all_events;
  std::vector<Observable> observables;

  /// Those in the observables' present ranges. Throws DataError unless their weight is positive.
  [[nodiscard]] Dataset events() const;
  /// Throws DataError if the events differ in `condition`. Their mean would mix the efficiencies at
  /// all of its values.
  void refuse_condition(const Observable& condition) const;
  /// Whether both have the same observables, events and weights.
  [[nodiscard]] bool is_like(const Simulation& other) const;
};

/// A variable of an integral, and what it runs over.
struct Span {
  std::string name;
  Bounds bounds;
  /// The same, if they are plain numbers.
  std::optional<Range> fixed_bounds;
  /// Parts that are left out, as between side bands.
  std::vector<Range> gaps;
  /// Places to cut it at, besides those that the integrand's graph shows.
  std::vector<double> cuts;
  /// The variable's column of events, if there is one.
  Value events;
  /// If there are any, the variable is summed over those of these values that lie within `bounds`.
  std::vector<double> states;
  /// If it is set, the variable is averaged over these events, with the others that they have.
  std::shared_ptr<const Simulation> simulation;

  [[nodiscard]] bool is_sum() const { return !states.empty() || simulation != nullptr; }
  /// The same between other ends, which are never beyond its own.
  [[nodiscard]] Span within(Bounds ends) const {
    return {name, std::move(ends), {}, {}, cuts, {}, states, simulation};
  }
};

}  // namespace stitch::fit
