#pragma once

#include <optional>

#include "fit/src/model/integration/integral.h"

// Integrals over spans that are sums: categories, and the observables of simulated events.

namespace stitch::fit {

/// The integral over its other spans of a sum with a term for each state of its small categories.
/// In such a term the category is a number, so that terms which cancel can be seen to. Empty if
/// it has no such category.
std::optional<Integral> with_states_written_out(Stitcher& stitcher, const Integral& integral);

/// For the spans of one Simulation, or for one category.
Height sum_over_points(Stitcher& stitcher, const Integral& integral);

}  // namespace stitch::fit
