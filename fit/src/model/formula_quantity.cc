#include <stitch/fit/formula.h>

#include <unordered_map>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit {

Quantity formula(std::string text, std::vector<Quantity> arguments, std::string name) {
  std::unordered_map<std::string_view, std::size_t> place_of;
  for (std::size_t i = 0; i < arguments.size(); ++i) place_of.try_emplace(arguments[i].name(), i);
  const Formula parsed(
      text, {.is_defined = [&](std::string_view wanted) { return place_of.contains(wanted); }});
  // Arguments that the text does not use stay, as an observable does for a constant shape.
  const auto places =
      transformed(parsed.names(), [&](const auto& used) { return place_of.at(used); });
  if (arguments.empty()) arguments.emplace_back(0.0);  // Brings the graph.
  const auto build = [parsed, places](const std::vector<Value>& values) {
    const auto used = transformed(places, [&](std::size_t place) { return values[place]; });
    return parsed.build(values.front().graph(), used);
  };
  return derived_with_formula(std::move(arguments), build, std::move(name), std::move(text));
}

}  // namespace stitch::fit
