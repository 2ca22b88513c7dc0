#pragma once

#include <stitch/fit/quantity.h>

// For the bindings, which copy and restore parameters. It is not public.

namespace stitch::fit::detail {

/// What a parameter remembers beside the value and limits that it shows.
struct HiddenState {
  /// The value that the user or a model file last gave it.
  double stated_value = 0;
  /// Its limits, but for defaults that nobody wrote, which give way.
  Range hard_limits;
};

[[nodiscard]] STITCH_API HiddenState hidden_state(const Parameter& parameter);
STITCH_API void set_hidden_state(const Parameter& parameter, const HiddenState& state);

}  // namespace stitch::fit::detail
