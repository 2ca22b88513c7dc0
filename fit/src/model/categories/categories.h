#pragma once

#include <stitch/fit/density.h>

#include <vector>

namespace stitch::fit {

/// Throws DataError if an event has a value that is no state of a category among `observables`.
/// It is collective over `ranks` if there is one.
void check_states(const Dataset& events, const std::vector<Observable>& observables,
                  const Communicator& ranks);

/// Throws ModelError if no state has that label.
std::size_t place_of_state(const Observable& category, std::string_view label);

/// `model`, with a new parameter in place of each of `split`, whose name ends in `label`.
Density with_own_parameters(const Density& model, const std::vector<Quantity>& split,
                            std::string_view label);

}  // namespace stitch::fit
