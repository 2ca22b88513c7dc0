#pragma once

#include "fit/src/model/integration/integral.h"

namespace stitch::fit {

/// A positive function of one variable between finite bounds, which has no conditions.
struct Interpolant {
  /// Interpolates its logarithm.
  std::function<Height(const Value&)> at;
  Height integral;
};
/// For a function that is too costly to compute at each event.
Interpolant tabulate(Stitcher& stitcher, const Integral& integral);

}  // namespace stitch::fit
