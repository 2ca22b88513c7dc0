#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/result.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace stitch::fit {

std::string_view to_string(FitStatus status) {
  switch (status) {
    case FitStatus::kConverged:
      return "converged";
    case FitStatus::kSaddle:
      return "saddle";
    case FitStatus::kStalled:
      return "stalled";
    case FitStatus::kOutOfEvaluations:
      return "out_of_evaluations";
    case FitStatus::kNotFinite:
      break;
  }
  return "not_finite";
}

std::size_t FitResult::index_of(std::string_view name) const {
  const auto found = std::ranges::find(parameters, name, &FittedParameter::name);
  if (found != parameters.end()) return found - parameters.begin();
  if (std::ranges::count(fixed, name, &FixedParameter::name) > 0) {
    throw ModelError(fmt::format("'{}' was fixed in the fit; its value is in `fixed`", name));
  }
  throw ModelError(fmt::format("the fit had no parameter '{}'", name));
}

double FitResult::correlation(const Parameter& a, const Parameter& b) const {
  const std::size_t i = index_of(a.name());
  const std::size_t j = index_of(b.name());
  if (covariance.empty()) return NAN;
  return covariance.at(i * parameters.size() + j) / (parameters[i].error * parameters[j].error);
}

void FitResult::apply(const Loss& loss) const {
  std::unordered_map<std::string_view, double> values;
  for (const FittedParameter& parameter : parameters) values[parameter.name] = parameter.value;
  for (const FixedParameter& parameter : fixed) values[parameter.name] = parameter.value;

  std::vector<Parameter> known = loss.parameters();
  std::erase_if(known,
                [&](const Parameter& parameter) { return !values.contains(parameter.name()); });
  for (const Parameter& parameter : known) {
    const double value = values[parameter.name()];
    if (!std::isfinite(value) || value < parameter.lower() || value > parameter.upper()) {
      throw ModelError(fmt::format("the fit has '{}' at {}, beyond its present limits [{}, {}]",
                                   parameter.name(), value, parameter.lower(), parameter.upper()));
    }
  }
  for (const Parameter& parameter : known) parameter.set_value(values[parameter.name()]);
}

}  // namespace stitch::fit
