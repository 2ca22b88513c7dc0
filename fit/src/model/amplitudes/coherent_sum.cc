#include <stitch/fit/coherent_sum.h>
#include <stitch/fit/custom.h>

#include <algorithm>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/arrays/arrays.h"

namespace stitch::fit {

CoherentSum::CoherentSum(std::optional<Dalitz> dalitz, std::vector<Term> terms)
    : dalitz_(std::move(dalitz)), terms_(std::move(terms)) {
  require(!terms_.empty(), "CoherentSum: there are no terms");
  for (const auto& [name, coupling, shape] : terms_) {
    require(!name.empty(), "CoherentSum: a term needs a name");
    require(std::ranges::count(terms_, name, &Term::name) == 1,
            "CoherentSum: two terms are named '{}'; add up their shapes if they share a coupling",
            name);
    for (const Quantity& part : {coupling.real(), coupling.imag(), shape.real(), shape.imag()}) {
      require_scalar(part, fmt::format("CoherentSum: the term '{}'", name),
                     "make a term of each element");
    }
  }
}

ComplexQuantity CoherentSum::amplitude() const {
  ComplexQuantity sum = 0.0;
  for (const Term& term : terms_) sum = sum + term.coupling * term.shape;
  return sum;
}

Quantity CoherentSum::on_phase_space(const Quantity& factor,
                                     const std::optional<Dataset>& events) const {
  if (!dalitz_) return factor;
  if (!events) return dalitz_->inside(factor);
  for (const Observable& x : {dalitz_->s12(), dalitz_->s13()}) {
    require<DataError>(events->has_column(x.name()),
                       "CoherentSum: the simulated events have no column '{}'", x.name());
  }
  return derived({factor, dalitz_->s12(), dalitz_->s13()},
                 [](const std::vector<Value>& values) { return values[0]; });
}

Density CoherentSum::density(const Quantity& efficiency) const {
  return custom(algebra::times(norm(amplitude()), on_phase_space(efficiency, {})));
}

Density CoherentSum::density(const Dataset& integrate_over, const Quantity& efficiency) const {
  return custom(algebra::times(norm(amplitude()), on_phase_space(efficiency, integrate_over)),
                {.integrate_over = integrate_over});
}

}  // namespace stitch::fit
