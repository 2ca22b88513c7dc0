#pragma once

#include <stitch/fit/density.h>

namespace stitch::fit::hs3 {

/// The density in proportion to `rate`, extended with its integral.
Density rate_density(const Quantity& rate);

}  // namespace stitch::fit::hs3
