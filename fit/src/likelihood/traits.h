#pragma once

#include <vector>

#include "fit/src/likelihood/stitched_loss.h"

namespace stitch::fit {

/// What the form of `terms`, which `stitcher` has stitched, says of each of `count` parameters. The
/// elements of a large array share what is said of it.
std::vector<numeric::Trait> traits_of(const Terms& terms, const Stitcher& stitcher,
                                      const std::vector<StitchedLoss::Slot>& slots,
                                      std::size_t count);

}  // namespace stitch::fit
