#pragma once

#include "graph/src/lists.h"

namespace stitch::detail {

/// How a user's rule depends on its seeds, as far as its ops show.
enum class Linearity : std::uint8_t {
  /// Only by linear ops, which may be in loops and branches.
  kLinear,
  /// Also by ops that have reverse rules of their own.
  kNested,
  /// By ops that are not linear but have exact derivatives, as when it clips.
  kCurved,
  /// By as many steps as its seeds call for, as when it iterates to a tolerance.
  kIterative,
  /// By ops whose derivatives say nothing about the rule, such as `stop_gradient` and rounding.
  kOpaque,
};

/// Whether the node is a symbolic zero, or a constant of zeros.
bool is_zero(const Node& node);

/// Both lists may have holes.
Linearity linearity(const Values& results, const Values& seeds);

}  // namespace stitch::detail
