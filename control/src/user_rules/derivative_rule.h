#pragma once

#include "control/src/user_rules/linear_call.h"

namespace stitch::detail {

/// A user's rule for one mode, from tangents to tangents or from cotangents to cotangents. How it
/// serves both modes and higher orders depends on its Linearity.
struct DerivativeRule {
  /// Applies a forward rule.
  [[nodiscard]] Values tangents(const Values& seeds) const;
  /// Applies a reverse rule.
  [[nodiscard]] std::vector<Masked> cotangents(std::span<const Masked> seeds) const;
  /// Applies the transpose of either, from values like its results to values like its own seeds,
  /// for which `likes` has a hole where none is wanted.
  [[nodiscard]] std::vector<Masked> transposed(const Values& likes,
                                               std::span<const Masked> seeds) const;

  std::string name;  ///< For messages.
  /// Builds the rule's nodes. A hole among its seeds or results is zero.
  LinearFunction build;
};

}  // namespace stitch::detail
