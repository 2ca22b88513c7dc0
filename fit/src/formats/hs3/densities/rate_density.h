#pragma once

#include <stitch/fit/density.h>

#include <map>
#include <string>

namespace stitch::fit::hs3 {

/// The density in proportion to `rate`, extended with its integral.
Density rate_density(const Quantity& rate);

/// The integral of `density` over `window`, which has a range for each of its observables.
Quantity fraction_within(const Density& density, const std::map<std::string, Range>& window);

}  // namespace stitch::fit::hs3
