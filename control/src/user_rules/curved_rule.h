#pragma once

#include "control/src/user_rules/rule_checks.h"

// A rule whose ops are not linear stands for a linear map if it is linear in seeds of some size:
// below where it clips, and above any threshold, tolerance or guard. Each run looks for that size.
// The map is the derivative of the rule's ops at generic seeds of that size.

namespace stitch::detail {

class CurvedRule {
 public:
  /// `likes` are like its seeds, and may have holes.
  CurvedRule(std::string name, const LinearFunction& build, const Values& likes);

  /// The map, applied to `seeds`.
  [[nodiscard]] Values linearised(const Values& seeds) const;
  /// Its transpose, with one entry per seed that is no hole.
  [[nodiscard]] std::vector<Masked> transposed(std::span<const Masked> seeds) const;
  /// `results`, which the rule gave for `seeds`. Their derivatives are those of the rule's ops
  /// where it clips, and else those of the map, so that a threshold does not cut them off.
  [[nodiscard]] Values as_written(Values results, const Values& seeds) const;

 private:
  [[nodiscard]] Values singular_results(const Values& likes) const;
  [[nodiscard]] Value linear_size(const Values& likes) const;
  [[nodiscard]] double tolerance() const;
  [[nodiscard]] Value is_linear() const;
  [[nodiscard]] Values applied(const Values& seeds) const;
  [[nodiscard]] Values checked(const Values& values, const Value& is_excused) const;

  std::string name_;
  const LinearFunction& build_;
  Values singular_;
  Value size_;
  Probe probe_;
};

}  // namespace stitch::detail
