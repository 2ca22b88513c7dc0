#pragma once

#include <stitch/fit/dataset.h>

#include <vector>

namespace stitch::fit {

/// Throws DataError if an event has a value that is no state of a category among `observables`.
/// It is collective over `ranks` if there is one.
void check_states(const Dataset& events, const std::vector<Observable>& observables,
                  const Communicator& ranks);

}  // namespace stitch::fit
