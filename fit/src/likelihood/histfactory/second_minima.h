#pragma once

#include <vector>

#include "fit/src/likelihood/histfactory/model.h"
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
///
/// In a large model the data bound it further. Let r be the last bracket, u the precision with
/// which they measure a, and v that with which they would measure e if all else were fixed. By the
/// triangle inequality, their quadratic form adds at least (u |a' - a| - v |r|)^2 / 2 where the
/// bracket is positive. A share of that counts, as the Poisson terms are not quadratic.
class SecondMinima {
 public:
  SecondMinima(const Spec& spec, const Layout& layout, const Yields& yields, const Value& inputs,
               const Value& counts, const Value& bin_cost, const Value& signs);

  /// The session's parameter values are a minimum.
  [[nodiscard]] std::vector<ParameterValue> operator()(
      Session& session, const StitchedTerm::Variance& variance_of) const;

 private:
  struct Systematic {
    Parameter parameter;
    Input input;
    Curve curve;
    /// Of its constraint: 1, or 0 without one.
    double stiffness;
    bool is_always_tried = false;
  };

  [[nodiscard]] std::vector<double> estimate_even_precisions(Session& session) const;

  std::vector<Systematic> systematics_;
  Value inputs_;
  Value forces_;
  Value signs_;
  Value probe_;
};

}  // namespace stitch::fit::hist
