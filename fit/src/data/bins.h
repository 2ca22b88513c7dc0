#pragma once

#include <stitch/fit/histogram.h>

#include <vector>

namespace stitch::fit {

/// The extent on each axis of the bin with that index among a histogram's counts.
std::vector<Range> bin_ranges(const std::vector<Axis>& axes, std::size_t bin);

/// How much of `bin` lies in the ranges of `x`.
double length_in_range(Range bin, const Observable& x);

/// For each axis, the observable of its name. Throws DataError unless they pair up.
std::vector<Observable> observables_of_axes(const std::vector<Axis>& axes,
                                            const std::vector<Observable>& observables);

}  // namespace stitch::fit
