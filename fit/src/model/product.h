#pragma once

#include <stitch/fit/density.h>

#include <vector>

namespace stitch::fit {

/// `joint`, normalised over just `observables`, whatever they are to the factors. The factors'
/// other observables and conditions become its conditions.
Density joint_over(std::vector<Density> factors, std::vector<Observable> observables);

}  // namespace stitch::fit
