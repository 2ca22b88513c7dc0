#pragma once

#include <stitch/graph/value.h>

#include <string_view>

// Ops that do something beside giving a value. They happen in a run that needs their node.

namespace stitch {

/// Gives `value`, and stores it in `variable`, whose shape and type it has.
///
/// A run reads variables as they were at its start. Assignments take effect together when it has
/// succeeded; of two to one variable, the one that was made later wins.
STITCH_API Value assign(const Variable& variable, const Operand& value);

/// Gives a true scalar, or makes the run throw RunError with `message` unless all of the bool
/// `condition` holds.
STITCH_API Value assert_that(const Operand& condition, std::string_view message);

/// Gives `value`. A run that needs it also runs `effects`.
STITCH_API Value after(const Operand& value, const ValueList& effects);

}  // namespace stitch
