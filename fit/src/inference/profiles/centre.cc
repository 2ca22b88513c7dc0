#include "fit/src/inference/profiles/centre.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/require.h"

namespace stitch::fit {

ProfileCentre::ProfileCentre(Fitter& at_minimum)
    : Solution(at_minimum.solution()),
      fitter(at_minimum),
      values(fitter.minimum().values),
      limits(fitter.box()) {
  if (!point.hessian.empty()) curvature = fitter.curvature();
}

double ProfileCentre::width(std::size_t position) const {
  if (curvature) {
    const double variance = curvature->variance(position);
    if (variance > 0) return std::sqrt(variance);
    const double scale = std::max(std::sqrt(std::abs(point.hessian.diagonal(position))),
                                  std::abs(point.gradient[position]));
    if (scale > 0 && std::isfinite(scale)) return 1 / scale;
  }
  return 0.1 * std::max(std::abs(point.x[position]), 1.0);
}

double ProfileCentre::correlation(std::size_t first, std::size_t second) const {
  if (!curvature) return 0;
  std::vector<double> unit(point.size());
  unit[first] = 1;
  return curvature->inverse->times(unit)[second] / (width(first) * width(second));
}

Fitter& Refit::return_to(const FitResult& best) {
  const auto refuse = [&](std::string_view reason) {
    throw ModelError(fmt::format(
        "{}: it needs a converged fit of this loss, but {}; minimize again", caller_, reason));
  };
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
  const double slack =
      (fitter_.solution().breaks.empty() ? kSameMinimum : 0.5) * unit_of(evaluator_.data());
  if (!minimum.converged() ||
      std::abs(minimum.nll - best.nll) > slack + 2 * best.distance + 1e-10 * std::abs(best.nll)) {
    refuse(fmt::format("the fit ended at a loss of {:.10g}, but the loss there is now {:.10g}",
                       best.nll, minimum.nll));
  }
  return fitter_;
}

std::size_t Refit::index_of(const Parameter& parameter) const {
  const std::vector<Parameter>& all = evaluator_.parameters();
  const auto found = std::ranges::find(all, parameter.name(), &Parameter::name);
  require(found != all.end(), "{}: the loss does not depend on '{}'", caller_, parameter.name());
  return found - all.begin();
}

std::size_t Refit::position_of(const Parameter& parameter) const {
  if (const auto position = fitter_.position_of(index_of(parameter))) return *position;
  throw ModelError(
      fmt::format("{}: '{}' is fixed; release it and fit again", caller_, parameter.name()));
}

}  // namespace stitch::fit
