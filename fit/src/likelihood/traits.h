#pragma once

#include <memory>
#include <vector>

#include "fit/src/likelihood/term.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit {

/// What the form of `terms`, which `stitcher` has stitched, says of each of `variables`. An empty
/// one stands for a parameter that only a vector holds.
std::vector<numeric::Trait> traits_of(const std::vector<std::shared_ptr<Term>>& terms,
                                      const Stitcher& stitcher,
                                      const std::vector<Variable>& variables);

}  // namespace stitch::fit
