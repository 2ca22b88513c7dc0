#pragma once

#include "fit/src/model/integration/integral.h"

// An integral whose conditions come from the events has a value for each of them. It is seldom
// necessary to integrate that often.

namespace stitch::fit {

/// Any integral. Conditions in which the integrand is linear, such as a mistag, are taken out of
/// it, and it is interpolated in up to two others.
Height integrate_for_events(Stitcher& stitcher, const Integral& integral);

/// For an integral whose only arrays are the conditions of these names, which are data.
Height interpolated_integral(Stitcher& stitcher, const Integral& integral,
                             const std::vector<std::string>& names);

}  // namespace stitch::fit
