#pragma once

#include "fit/src/model/integration/refinement.h"

// A product of one rule for each axis. To first order its error is the sum of those of each rule on
// the integral over all other axes, so each is adapted to that. An axis on which the integrand is a
// polynomial then gets a few nodes, whatever the others need.

namespace stitch::fit {

/// Of a rule for three or more axes, of either kind.
inline constexpr double kMaxCubatureNodes = 0x1p21;

/// Lays out the first panels of each axis, graded towards the peaks at its cuts.
void start_panels(Refinement& refinement);

/// Makes the mesh the most accurate product that it can afford, or keeps it so if it `is_product`.
/// Returns false if it can afford none.
bool refine_product(Refinement& refinement, bool is_product);

}  // namespace stitch::fit
