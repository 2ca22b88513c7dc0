#pragma once

#include <stitch/fit/density.h>

#include <string>
#include <string_view>
#include <vector>

namespace stitch::fit {

/// A discrete observable, such as a tag or a year. Densities are summed over its values, where
/// they would be integrated over a range. A loss throws DataError for an event with another value;
/// `Dataset::within` leaves such events out.
class STITCH_API Category : public Observable {
 public:
  /// Throws ModelError unless there are values, finite and distinct, and no labels or a distinct
  /// one for each.
  Category(std::string name, const std::vector<double>& values,
           std::vector<std::string> labels = {});

  /// Throws ModelError if no state has that label.
  [[nodiscard]] double value_of(std::string_view label) const;
};

/// A density for each state of `category`, in their order. All have the same observables.
///
/// If they are extended, each predicts the number of events in its state, and `category` is an
/// observable of the result. If none is, `category` is a condition.
[[nodiscard]] STITCH_API Density simultaneous(std::vector<Density> models,
                                              const Observable& category);
/// A copy of `model` for each state, in which each parameter or array of `split` is replaced by a
/// new one. That has its value and limits, and a name such as "mean_2018", with the state's label.
[[nodiscard]] STITCH_API Density simultaneous(const Density& model, const Observable& category,
                                              const std::vector<Quantity>& split);
/// The density that a result of `simultaneous` has for the state of that label.
[[nodiscard]] STITCH_API Density model_of_state(const Density& model, std::string_view label);

}  // namespace stitch::fit
