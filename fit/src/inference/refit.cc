#include "fit/src/inference/refit.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit {

Refit::Refit(std::string_view caller, const Loss& loss, const FitResult& best,
             const FitOptions& options)
    : caller_(caller), evaluator_(loss, options.session), fitter_(evaluator_, options) {
  constexpr double kSameMinimum = 1e-3;
  if (!best.converged()) refuse(fmt::format("the fit's status is '{}'", to_string(best.status)));
  const auto name_of = [&](std::size_t i) -> const std::string& {
    return evaluator_.parameters()[i].name();
  };
  if (!std::ranges::equal(fitter_.free(), best.parameters, {}, name_of, &FittedParameter::name)) {
    refuse("the fit had other free parameters than the loss has now");
  }
  std::vector<double> start = evaluator_.current_values();
  for (std::size_t k = 0; k < best.parameters.size(); ++k) {
    start[fitter_.free()[k]] = best.parameters[k].value;
  }
  const Minimum& minimum = fitter_.descend(start);
  // A search among breaks may end in a neighbouring dip.
  const double slack = (fitter_.solution().breaks.empty() ? kSameMinimum : 0.5) * evaluator_.unit();
  if (!minimum.converged() ||
      std::abs(minimum.nll - best.nll) > slack + 2 * best.distance + 1e-10 * std::abs(best.nll)) {
    refuse(fmt::format("the fit ended at a loss of {:.10g}, but the loss there is now {:.10g}",
                       best.nll, minimum.nll));
  }
}

std::size_t Refit::index_of(const Parameter& parameter) const {
  const std::vector<Parameter>& all = evaluator_.parameters();
  const auto found = std::ranges::find(all, parameter.name(), &Parameter::name);
  if (found == all.end()) {
    throw ModelError(
        fmt::format("{}: the loss does not depend on '{}'", caller_, parameter.name()));
  }
  return found - all.begin();
}

std::size_t Refit::position_of(const Parameter& parameter) {
  if (const auto position = fitter_.objective().position_of(index_of(parameter))) return *position;
  throw ModelError(
      fmt::format("{}: '{}' is fixed; release it and fit again", caller_, parameter.name()));
}

void Refit::refuse(std::string_view reason) const {
  throw ModelError(fmt::format("{}: it needs a converged fit of this loss, but {}; minimize again",
                               caller_, reason));
}

}  // namespace stitch::fit
