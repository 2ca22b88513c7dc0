#pragma once

#include "fit/src/model/probe.h"

namespace stitch::fit {

/// A rule for the part of `window` that is in range, for the function of `x` that `probe` gives.
/// For a discrete observable it is a sum.
Rule line_rule(const detail::DensityNode& density, const Observable& x, Range window, Probe& probe,
               const ParameterValues& values);

struct WeightedEvents {
  Columns columns;
  std::vector<double> weights;
};

/// Quadrature points, weighted by the density, that stand for an infinite sample of total weight 1.
/// `given` holds weighted rows of any conditions.
WeightedEvents expected_events(const Density& density, const ParameterValues& values,
                               const WeightedEvents& given);

}  // namespace stitch::fit
