#pragma once

#include <stitch/fit/fit_range.h>

namespace stitch::fit {

/// The density of the events in `range`: its observables have what is left of their ranges, it is
/// normalised there, and if it is extended it expects the events there. It is `density` itself if
/// the range leaves out none of that. A range of a condition changes nothing.
///
/// It does not follow later changes of ranges or arguments, so make it anew for each graph.
/// Throws ModelError if the range names something that the density does not depend on, leaves
/// nothing of an observable, or holds a number of events that the model does not predict.
Density density_in_range(const Density& density, const FitRange& range);

/// The same density, in the form that is quickest to sample. It checks no names.
Density drawable_in_range(const Density& density, const FitRange& range);

/// The part of `range` whose names the density depends on.
FitRange range_for(const Density& density, const FitRange& range);

}  // namespace stitch::fit
