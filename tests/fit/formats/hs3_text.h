#pragma once

#include <fmt/format.h>

#include "tests/fit/formats/model_text.h"

namespace stitch::fit {

/// A file in RooFit's dialect with five events of x and y, the parameters a, b and f, the constant
/// "seen", and `distributions`, one of which is named "model".
inline std::string hs3_text(std::string_view distributions) {
  return edited(R"({
 "metadata": {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]},
 "distributions": [DISTRIBUTIONS],
 "functions": [{"name": "ramp", "type": "generic_function", "expression": "0.1*x"}],
 "domains": [{"name": "default_domain", "type": "product_domain", "axes": [
  {"name": "x", "min": 0.5, "max": 9.5}, {"name": "y", "min": 1, "max": 3},
  {"name": "a", "min": 0, "max": 9}, {"name": "b", "min": 0.1, "max": 9},
  {"name": "f", "min": 0, "max": 1}]}],
 "parameter_points": [{"name": "default_values", "parameters": [
  {"name": "x", "value": 5}, {"name": "y", "value": 2}, {"name": "a", "value": 4},
  {"name": "b", "value": 1.5}, {"name": "f", "value": 0.3},
  {"name": "seen", "value": 3, "const": true}]}],
 "data": [{"name": "events", "type": "unbinned", "axes": [{"name": "x"}, {"name": "y"}],
  "entries": [[1, 1.5], [3, 2.5], [4, 1.25], [6, 2], [8, 2.75]]}],
 "likelihoods": [{"name": "likelihood", "distributions": ["model"], "data": ["events"]}]})",
                "DISTRIBUTIONS", distributions);
}

inline std::string model_of(std::string_view fields) {
  return fmt::format(R"({{"name": "model", {}}})", fields);
}

}  // namespace stitch::fit
