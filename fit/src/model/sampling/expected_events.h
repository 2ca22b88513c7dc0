#pragma once

#include "fit/src/model/sampling/discrete.h"

namespace stitch::fit {

/// A rule for the part of `window` that is in range, for the function of `x` that `probe` gives.
/// For a discrete observable it is a sum.
Rule line_rule(const detail::DensityNode& density, const Observable& x, Range window, Probe& probe,
               const ParameterValues& values);

/// Quadrature points, weighted by the density, that stand for an infinite sample of total weight 1.
/// `given` holds weighted rows of any conditions.
WeightedEvents expected_events(const Density& density, const ParameterValues& values,
                               const WeightedEvents& given);

/// Events of total weight 1 that follow the density, for histograms of it. Where it is one of
/// simulated events and categories alone, they are those with its weights. Else they are a large
/// toy.
WeightedEvents representative_events(const Density& density, const WeightedEvents& given);

}  // namespace stitch::fit
