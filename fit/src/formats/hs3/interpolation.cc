#include "fit/src/formats/hs3/interpolation.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "fit/src/likelihood/histfactory/curves.h"

namespace stitch::fit::hs3 {
namespace {

using enum Interpolation;

hist::Variation from_code(const Json& json, bool is_norm) {
  const std::array by_code{kLinear,
                           kExponential,
                           kQuadratic,
                           kQuadratic,
                           is_norm ? kSmoothExponential : kSmoothLinear,
                           kSmoothExponential,
                           kSmoothLinearFactor};
  const double code = json.number();
  if (code < 0 || code >= by_code.size() || code != std::floor(code)) {
    json.fail("ROOT's interpolation codes are 0 to 6");
  }
  return {.interpolation = by_code[static_cast<std::size_t>(code)]};
}

hist::Variation from_name(const Json& json, bool is_norm) {
  static const std::map<std::string, Interpolation> kByName{
      {"lin", kLinear}, {"log", kExponential}, {"parabolic", kQuadratic}, {"poly6", kSmoothLinear}};
  const auto found = kByName.find(json.string());
  if (found == kByName.end()) json.fail("the interpolations are lin, log, parabolic and poly6");
  return {.interpolation = found->second, .is_factor = is_norm};
}

hist::Variation from_struct(const Json& json) {
  static const std::map<std::string, Interpolation> kByPieces{{"poly1 poly1", kLinear},
                                                              {"exp exp", kExponential},
                                                              {"poly2 poly1", kQuadratic},
                                                              {"poly6 poly1", kSmoothLinear},
                                                              {"poly6 exp", kSmoothExponential}};
  json.allow_keys({"type", "in", "out"});
  const std::string& outside = json.at(json.has("out") ? "out" : "in").string();
  const auto found = kByPieces.find(json.at("in").string() + " " + outside);
  const bool is_factor = type_of(json) == "mult";
  if (found == kByPieces.end() || !(is_factor || (type_of(json) == "add" && outside != "exp"))) {
    json.fail("this combination of 'type', 'in' and 'out' is not known");
  }
  return {.interpolation = found->second, .is_factor = is_factor};
}

}  // namespace

hist::Variation read_interpolation(const Json& modifier, const Json& channel) {
  const bool is_norm = type_of(modifier) == "normsys";
  std::optional<Json> json = modifier.find("interpolation");
  if (!json) json = channel.find("default_interpolation");
  if (!json) return {.interpolation = is_norm ? kSmoothExponential : kSmoothLinear};
  if (json->is_number()) return from_code(*json, is_norm);
  return json->is_string() ? from_name(*json, is_norm) : from_struct(*json);
}

std::vector<Quantity> read_interpolated_factors(const Json& function, Scope& scope) {
  allow_fields(function, {"vars", "nom", "low", "high", "interpolationCodes"});
  const std::vector<Quantity> variables = scope.list(function.at("vars"));
  const std::size_t count = variables.size();
  const double nominal = function.at("nom").number();
  const std::vector<double> low = function.at("low").numbers(count, "variable");
  const std::vector<double> high = function.at("high").numbers(count, "variable");
  const std::vector<Json> codes = function.at("interpolationCodes").items(count, "variable");
  std::vector<Quantity> factors(1, nominal);
  for (std::size_t i = 0; i < count; ++i) {
    if (from_code(codes[i], true).interpolation != kSmoothExponential) {
      codes[i].fail("in a function, only the codes 4 and 5 are known");
    }
    if (!variables[i].observables().empty())
      function.at("vars").fail("an observable cannot stand here");
    const std::array ends{hist::CurveEnds{low[i] / nominal, high[i] / nominal}};
    if (nominal <= 0 || low[i] <= 0 || high[i] <= 0) function.fail("the values must be positive");
    const auto factor = [ends](const Value& x) {
      return evaluate(hist::Curve::kSmoothExponential, x, ends);
    };
    factors.push_back(derived({variables[i]}, factor, function.name()));
  }
  return factors;
}

}  // namespace stitch::fit::hs3
