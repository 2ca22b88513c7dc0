#pragma once

#include <stitch/fit/spectrum.h>

#include <string>
#include <vector>

namespace stitch::fit {

/// The column in which the events that stand for a histogram's bins hold its variances.
inline constexpr const char* kVarianceColumn = "#variance";

/// What some panels show: a density, its data, and a cut on both.
struct Selection {
  Density model;
  /// All in the fit range, which set the model's scale and give its conditions. A histogram has one
  /// in each bin, weighted by the count.
  Dataset events;
  /// Whether errors follow from weights, and not from Poisson's distribution.
  bool is_weighted = false;
  /// Those of a histogram. The ranges below then end on their edges.
  std::vector<Axis> axes;
  FitRange fit_range;
  /// It lies within the fit range.
  FitRange cut;
  /// Those whose cut the user has asked for.
  std::vector<Observable> cut_observables;
  std::vector<Observable> shown;
  std::string heading;
  /// The events have a column for each.
  std::vector<DerivedObservable> derived;
  /// The mean number that pass the cut in each state, so that all states get the same bins.
  double typical_count = 0;

  /// The heading, and the cut on all but the panel's own axes.
  [[nodiscard]] std::string title(const std::vector<Observable>& own_axes) const;
  /// The events of one state alone, which the cut must allow.
  [[nodiscard]] Selection of_state(const Observable& category, double value) const;
};

/// One for each state that gets panels of its own. `whole` names a category that is not to be
/// split.
std::vector<Selection> selections_of(const ModelChannel& channel, const SpectrumOptions& options,
                                     const std::string& whole = {});

/// The model's category of that name. Throws ModelError if it has none.
Observable category_of(const Density& model, const std::string& name);
/// Throws ModelError if no state has that value.
const State& state_of(const Observable& category, double value);
/// The label, or such as "q = 1" if that only repeats the value.
std::string state_title(const Observable& category, const State& state);

/// The same events with a column more for each.
Dataset with_derived(const Dataset& events, const std::vector<DerivedObservable>& derived);
bool is_simultaneous(const Density& density);
FitRange without_names(const FitRange& range, const std::vector<Observable>& observables);
/// The states or whole numbers in a bin of a histogram.
std::vector<double> values_in_bin(const Observable& x, const std::vector<double>& edges,
                                  std::size_t bin);
/// Whether the model is one of whole numbers or states, of which the stretch has few enough to
/// list.
bool takes_single_values(const Density& model, const Observable& x, Range stretch);

}  // namespace stitch::fit
