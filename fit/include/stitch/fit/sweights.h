#pragma once

#include <stitch/fit/density.h>
#include <stitch/fit/fit_range.h>

#include <vector>

namespace stitch::fit {

/// The sWeights of an extended mixture: a vector per component, with a weight per event. Weighting
/// by one shows that component alone in any variable that is independent of the model's
/// observables.
///
/// Shapes are taken at the parameters' current values. The yields are fitted to `data` anew, each
/// on its own and without limits, as the method requires; no parameter changes. An event's sWeights
/// then add up to its weight in `data`, or to 0 if it is out of range.
///
/// Throws ModelError unless the model is an extended mixture whose yields the data determine, or if
/// its free shape parameters are more than five standard deviations from their fit to `data`.
[[nodiscard]] STITCH_API std::vector<std::vector<double>> sweights(const Density& model,
                                                                   const Dataset& data);
/// The same for a fit in `range`. Events beyond it get 0, and a component's sWeights add up to its
/// yield within it.
[[nodiscard]] STITCH_API std::vector<std::vector<double>> sweights(const Density& model,
                                                                   const Dataset& data,
                                                                   const FitRange& range);

}  // namespace stitch::fit
