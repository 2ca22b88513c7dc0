#include <array>
#include <cmath>

#include "fit/src/formats/hs3/histfactory_reader.h"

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

}  // namespace stitch::fit::hs3
