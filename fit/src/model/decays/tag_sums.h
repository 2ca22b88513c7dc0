#pragma once

#include <map>
#include <string>
#include <vector>

#include "fit/src/model/stitcher.h"

namespace stitch::fit {

/// A value for each of some categories, by name.
using TagValues = std::map<std::string, double>;

/// All that the categories can take together. Without any, that is one empty set of values.
std::vector<TagValues> combinations_of(const std::vector<Observable>& categories);

/// The sum of `quantity` over `combinations`, with other observables taken from `point`.
///
/// Sums and products are multiplied out as far as they depend on the categories, and equal terms
/// are collected. So q * x summed over q = -1 and +1 leaves nothing, and the result is then empty.
Value sum_over_tags(Stitcher& stitcher, const Quantity& quantity, const Point& point,
                    const std::vector<TagValues>& combinations = {{}});

}  // namespace stitch::fit
