#pragma once

#include "control/src/lists.h"

// A custom derivative leads to the inputs that it lists. If its value depends on a parameter by
// another way, that part of the derivative is unknown, and must not pass for zero.

namespace stitch::detail {

/// `value` as a constant for derivatives through `inputs`, and as an error for those by any other
/// way.
Value cut_off_from(const Value& value, const Values& inputs);

/// What `cut_off_from` was given, or null if `cut` has been transformed since.
const Node* value_behind(const Node& cut);

}  // namespace stitch::detail
