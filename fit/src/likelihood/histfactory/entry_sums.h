#pragma once

#include <functional>
#include <span>

#include "fit/src/likelihood/histfactory/layout.h"

namespace stitch::fit::hist {

/// What the entries of one curve add to the factors' sums, in the cheapest form that their pattern
/// allows.
struct EntrySums {
  /// One per factor.
  Value sums;
  /// From a function's derivatives in the sums to those in the inputs, through these entries.
  std::function<Value(const Value& sum_slopes)> pull_back;
};

/// `entry_values` are those of `group` at `entry_inputs`, its elements of `inputs`.
EntrySums add_up_entries(const Layout& layout, std::span<const Entry> group, const Value& inputs,
                         const Value& entry_inputs, const Value& entry_values);

}  // namespace stitch::fit::hist
