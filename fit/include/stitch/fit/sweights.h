#pragma once

#include <stitch/fit/density.h>

#include <vector>

namespace stitch::fit {

/// The sWeights of an extended mixture that has been fitted to `data`: a vector per component, with
/// a weight per event. Weighting by one shows that component alone in any variable that is
/// independent of the model's observables.
///
/// Shapes are taken at the parameters' current values. The weights include those of `data`, and are
/// 0 for events out of range. Throws ModelError unless the model is an extended mixture whose
/// components the data can tell apart.
[[nodiscard]] STITCH_API std::vector<std::vector<double>> sweights(const Density& model,
                                                                   const Dataset& data);

}  // namespace stitch::fit
