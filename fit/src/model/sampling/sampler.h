#pragma once

#include <functional>

#include "fit/src/model/probe.h"
#include "fit/src/model/random.h"

namespace stitch::fit {

/// Draws events from a density at fixed parameter values. One thread uses it. The events depend on
/// the random numbers and conditions alone, not on earlier draws.
///
/// `events` has `count` rows of each condition, and gains a column per observable.
using Sampler = std::function<void(std::size_t count, Columns& events, Random& random)>;

/// These and their samplers throw ModelError if they find the density negative or undefined.
Sampler make_sampler(const Density& density, const ParameterValues& values);
/// Accepts or rejects under a stepped envelope. For any density of continuous observables.
Sampler make_rejection_sampler(const Density& density, const ParameterValues& values);

/// The density at `points`, from its `probe`. Negative heights become 0 if they are no larger a
/// part of the area than a fit accepts. Else, or if one is not finite, it throws ModelError.
/// Without `weights`, all points count alike.
std::vector<double> non_negative_heights(const detail::DensityNode& density, Probe& probe,
                                         const Columns& points,
                                         std::span<const double> weights = {});

/// The given rows of each column.
Columns rows_of(const Columns& columns, const std::vector<std::size_t>& rows);

}  // namespace stitch::fit
