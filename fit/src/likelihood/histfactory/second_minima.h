#pragma once

#include <stitch/executor/session.h>

#include <vector>

#include "fit/src/likelihood/histfactory/yields.h"
#include "fit/src/likelihood/term.h"

namespace stitch::fit::hist {

/// Finds the systematics that may have a second minimum.
///
/// A variation is odd * a + even * e(a) in its parameter a, where e(a) is like |a| or a^2. The even
/// part moves a yield the same way on both sides of 0. Let the data pull on it with the force
/// f = -dNLL/de. As the Poisson terms are convex in the yields, the loss at any a' is at least
///
///     NLL(a) + (a' - a)^2 / 2 - f (e(a') - e(a) - e'(a) (a' - a)),
///
/// whatever the other parameters do, as far as the yields are linear in those. Only where that
/// bound falls below NLL(a) can there be a lower minimum. Factors make it inexact, so the force
/// gets a margin. And a model with few one-sided systematics, for which that is cheap, has the
/// other side of each tried whatever the bound says.
class SecondMinima {
 public:
  SecondMinima(const Spec& spec, const Layout& layout, const Yields& yields, const Value& inputs,
               const Value& bin_cost);

  /// The session's parameter values are a minimum.
  [[nodiscard]] std::vector<ParameterValue> operator()(Session& session) const;

 private:
  struct Systematic {
    Parameter parameter;
    Input input;
    Curve curve;
    /// Of its constraint: 1, or 0 without one.
    double stiffness;
    bool is_always_tried = false;
  };
  std::vector<Systematic> systematics_;
  Value inputs_;
  Value forces_;
};

}  // namespace stitch::fit::hist
