#pragma once

#include <stitch/gradients/breakpoints.h>

#include "fit/src/model/integration/span.h"

namespace stitch::fit {

struct Roots {
  /// Its last list axis has the first roots in rising order, and then NaN.
  stitch::detail::Breakpoint found;
  /// The largest number of roots in any row.
  Value count;
};

/// Nodes that solve `equation` within `bounds` in every run, with first and second derivatives.
///
/// `grid` holds equal steps from 0 to 1, between which signs are compared. `ranks` holds 0, 1, ...
/// for each root that is wanted.
Roots find_roots(const stitch::detail::Equation& equation, const Bounds& bounds, const Value& grid,
                 const Value& ranks);

}  // namespace stitch::fit
