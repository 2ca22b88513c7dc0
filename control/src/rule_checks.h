#pragma once

#include <string_view>

#include "control/src/lists.h"

// Whether a rule that is not linear by its ops has a derivative shows only in a run. These build
// the nodes that compare it with that derivative.

namespace stitch::detail {

/// Numbers from -0.6 to -0.2 with no pattern, in the type of `like`. The same in every run.
Value irregular_like(const Value& like, std::size_t seed);

/// The largest magnitude among the finite elements, or 0. It has no derivative.
Value largest(const Value& x);

/// A bool scalar: whether both differ by at most `allowed`, or are not finite in the same places.
Value agree(const Value& a, const Value& b, const Value& allowed);

/// `values`, which may have holes, in a run that fails with `message` unless all `conditions` hold.
Values provided_that(Values values, const Values& conditions, std::string_view message);

}  // namespace stitch::detail
