#pragma once

#include "control/src/implicit/equation.h"
#include "control/src/implicit/runge_kutta.h"

// Where the function of an ODE switches, as at `t < lag` or `y < threshold`, a derivative of the
// solution has a term for the shift of that moment: the first derivative at a jump, and the second
// at a kink. Derivatives of the steps lack it, so they are refused if they would need it.
//
// Switches are found from the function's values alone, so it does not matter which ops make them.

namespace stitch::detail {

/// Whether an op in it, at any depth, chooses between formulas by a floating-point value.
bool is_made_of_pieces(const Subgraph& body);

class SwitchSearch {
 public:
  /// The slope of the solution and, if `y` has a sensitivity too, the slope of that.
  using Slopes = std::function<Values(const Equation& f, const Values& y, const Value& t)>;

  /// `span` is the distance from the first time to the last.
  SwitchSearch(const Equation& f, Slopes slopes, const OdeController& controller, Value span);

  /// Flags, for jumps and then for kinks: per input, whether one has been seen that moves with it.
  /// The inputs are the state and the captures.
  [[nodiscard]] Values none() const;
  /// The flags after one more step. `from` and `to` hold the operands `y` of `Slopes`, then `t`.
  [[nodiscard]] Values after_step(const Values& flags, const Values& from, const Values& to,
                                  const Value& is_first) const;
  /// A zero whose derivatives fail the run if those of `path` are incomplete.
  [[nodiscard]] Value guard(const Values& flags, const Value& path) const;

 private:
  class Step;

  const Equation& f_;
  Slopes slopes_;
  double rtol_;
  double atol_;
  Value span_;
};

}  // namespace stitch::detail
