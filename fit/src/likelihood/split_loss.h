#pragma once

#include "fit/src/likelihood/term.h"

// Where a loss meets datasets that are split between ranks. From here on, a term's data bring the
// Reducer that adds up their parts.

namespace stitch::fit {

/// That of the terms whose datasets are split. Throws DataError if there are two.
Communicator communicator_of(const Terms& terms);

/// Collective. The real data of each term, for a loss with that many parameters.
LossData observed_data(const Terms& terms, std::size_t parameters);

/// Collective. A loss that is not split, and has the same toys and Asimov data as `loss`. It holds
/// the events of all ranks only if those depend on more than their number. If `loss` is not split,
/// there is none.
std::optional<Loss> unsplit(const Loss& loss, const SessionOptions& options);

}  // namespace stitch::fit
