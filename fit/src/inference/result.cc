#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/result.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "fit/src/inference/result_values.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// The number of free parameters if none has that name.
std::size_t position_in(const FitResult& result, std::string_view name) {
  return result.name_index.find(name, result.parameters.size(), [&](std::size_t k) {
    return std::string_view(result.parameters[k].name);
  });
}

}  // namespace

std::string_view to_string(FitStatus status) {
  constexpr std::array kNames = {"converged", "saddle", "stalled", "out_of_evaluations",
                                 "not_finite"};
  return kNames[std::min(static_cast<std::size_t>(status), kNames.size() - 1)];
}

// The index only gives hints, which are checked. It is renewed when a search finds a name that it
// has missed.
std::size_t detail::NameIndex::find(
    std::string_view name, std::size_t count,
    const std::function<std::string_view(std::size_t)>& name_at) const {
  constexpr std::size_t kShortList = 64;
  const std::hash<std::string_view> hash;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, position] : std::ranges::equal_range(
           positions_, hash(name), {}, &std::pair<std::size_t, std::size_t>::first)) {
    if (position < count && name_at(position) == name) return position;
  }
  std::size_t found = 0;
  while (found < count && name_at(found) != name) ++found;
  if (found < kShortList || found == count) return found;
  positions_.clear();
  for (std::size_t i = 0; i < count; ++i) positions_.emplace_back(hash(name_at(i)), i);
  std::ranges::sort(positions_);
  return found;
}

std::size_t FitResult::index_of(std::string_view name) const {
  const std::size_t found = position_in(*this, name);
  if (found < parameters.size()) return found;
  require(std::ranges::count(fixed, name, &FixedParameter::name) == 0,
          "'{}' was fixed in the fit; its value is in `fixed`", name);
  throw ModelError(fmt::format("the fit had no parameter '{}'", name));
}

double FitResult::correlation(const Parameter& a, const Parameter& b) const {
  const support::StandardFloatMode float_mode;
  const std::size_t i = index_of(a.name());
  const std::size_t j = index_of(b.name());
  const double errors = parameters[i].error * parameters[j].error;
  if (!covariance.empty()) return covariance.at(i * parameters.size() + j) / errors;
  if (error_method == ErrorMethod::kNone || !std::isfinite(errors)) return NAN;
  if (i != j) throw_without_covariance("correlation", parameters[i], parameters[j]);
  return 1;
}

void FitResult::apply(const Loss& loss) const {
  const support::StandardFloatMode float_mode;
  const std::vector<Parameter> all = loss.parameters();
  const std::vector<double> values = match_values(*this, all).values;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Range limits = node_of(all[i]).hard_limits;
    require(std::isfinite(values[i]) && values[i] >= limits.lower && values[i] <= limits.upper,
            "the fit has '{}' at {}, beyond its present limits [{}, {}]", all[i].name(), values[i],
            limits.lower, limits.upper);
  }
  for (std::size_t i = 0; i < all.size(); ++i) set_fitted_value(all[i], values[i]);
}

MatchedValues match_values(const FitResult& result, const std::vector<Parameter>& parameters) {
  MatchedValues matched;
  // A search for a name that is not there goes through all. After one, a table costs little more.
  for (const Parameter& parameter : parameters) {
    const std::size_t k = position_in(result, parameter.name());
    if (k == result.parameters.size()) break;
    matched.values.push_back(result.parameters[k].value);
    matched.fitted.emplace_back(k);
  }
  if (matched.values.size() == parameters.size()) return matched;

  std::unordered_map<std::string_view, std::pair<double, std::optional<std::size_t>>> known;
  for (const FixedParameter& fixed : result.fixed) known[fixed.name] = {fixed.value, std::nullopt};
  for (std::size_t i = 0; i < result.parameters.size(); ++i) {
    known[result.parameters[i].name] = {result.parameters[i].value, i};
  }
  for (const Parameter& parameter : std::span(parameters).subspan(matched.values.size())) {
    const auto found = known.find(parameter.name());
    for (const std::string& copy : node_of(parameter).split_into) {
      require(found != known.end() || !known.contains(copy),
              "the fit has no value of '{0}', which was split into parameters such as '{1}'; make "
              "the quantity with a Parameter named '{1}' in its place",
              parameter.name(), copy);
    }
    matched.values.push_back(found != known.end() ? found->second.first : parameter.value());
    matched.fitted.push_back(found != known.end() ? found->second.second : std::nullopt);
  }
  return matched;
}

void throw_without_covariance(std::string_view call, const FittedParameter& a,
                              const FittedParameter& b) {
  throw ModelError(fmt::format(
      "{}: it needs the covariance of '{}' and '{}', but the fit has kept only errors; fit with "
      "{{.covariance = Covariance::kFull}}, covariance=\"full\" in Python, or --covariance full",
      call, a.name, b.name));
}

}  // namespace stitch::fit
