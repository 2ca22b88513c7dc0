#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>
#include <stitch/fit/parameter_state.h>
#include <stitch/fit/quantity.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/stitcher.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using detail::Access;
using detail::QuantityNode;

std::shared_ptr<QuantityNode> make_node(QuantityKind kind, std::string name = {}) {
  auto node = std::make_shared<QuantityNode>();
  node->kind = kind;
  node->name = std::move(name);
  return node;
}

void set_arguments(QuantityNode& node, std::vector<Quantity> arguments) {
  node.has_observables = std::ranges::any_of(
      arguments, [](const Quantity& argument) { return node_of(argument).has_observables; });
  node.arguments = std::move(arguments);
}

Value combined(char operation, const Value& a, const Value& b) {
  return operation == '+' ? a + b : operation == '-' ? a - b : operation == '*' ? a * b : a / b;
}

std::vector<Range> checked_ranges(const std::string& name, std::vector<Range> ranges) {
  if (ranges.empty()) throw ModelError(fmt::format("observable '{}' needs a range", name));
  for (const Range& range : ranges) {
    if (!(range.lower < range.upper)) {
      throw ModelError(fmt::format("observable '{}': the range [{}, {}] is empty", name,
                                   range.lower, range.upper));
    }
  }
  std::ranges::sort(ranges, {}, &Range::lower);
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    if (ranges[i].lower < ranges[i - 1].upper) {
      throw ModelError(
          fmt::format("observable '{}': the ranges [{}, {}] and [{}, {}] overlap; join them", name,
                      ranges[i - 1].lower, ranges[i - 1].upper, ranges[i].lower, ranges[i].upper));
    }
  }
  return ranges;
}

}  // namespace

void check_parameter(const std::string& name, double value, Range limits) {
  const support::StandardFloatMode float_mode;
  if (!(limits.lower <= limits.upper)) {
    throw ModelError(fmt::format("parameter '{}': the limits [{}, {}] are not in rising order",
                                 name, limits.lower, limits.upper));
  }
  if (!std::isfinite(value)) {
    throw ModelError(fmt::format("parameter '{}': the value must be finite, not {}", name, value));
  }
  if (value < limits.lower || value > limits.upper) {
    throw ModelError(
        fmt::format("parameter '{}': the value {} is outside the limits [{}, {}]; change either",
                    name, value, limits.lower, limits.upper));
  }
}

// A long chain of sums would overflow the stack if each link freed the next.
QuantityNode::~QuantityNode() {
  while (!arguments.empty()) {
    const Quantity last = std::move(arguments.back());
    arguments.pop_back();
    if (!Access::is_last_handle(last)) continue;
    std::ranges::move(std::exchange(Access::node(last).arguments, {}),
                      std::back_inserter(arguments));
  }
}

Quantity::Quantity(double number) : node_(make_node(QuantityKind::kNumber)) {
  const support::StandardFloatMode float_mode;
  if (std::isnan(number)) throw ModelError("a number in a model is NaN");
  node_->value = number;
}

const std::string& Quantity::name() const { return node_->name; }

double Quantity::value() const {
  require_scalar(*this, "value: the quantity", "values() gives its elements");
  const bool is_stored =
      node_->kind == QuantityKind::kParameter || node_->kind == QuantityKind::kNumber;
  return is_stored ? node_->value : values_of({*this}).front();
}

std::vector<Parameter> Quantity::parameters() const { return parameters_of({*this}); }
std::vector<Observable> Quantity::observables() const { return observables_of({*this}); }

Quantity Quantity::combine(char operation, const Quantity& a, const Quantity& b) {
  if (is_array(a) || is_array(b)) {
    return derived_array({a, b}, [operation](const Value& first, const Value& second) {
      return combined(operation, first, second);
    });
  }
  auto node = make_node(operation == '+'   ? QuantityKind::kSum
                        : operation == '-' ? QuantityKind::kDifference
                        : operation == '*' ? QuantityKind::kProduct
                                           : QuantityKind::kQuotient);
  set_arguments(*node, {a, b});
  return Quantity(std::move(node));
}

Parameter::Parameter(std::string name, double value, double lower, double upper)
    : Quantity(make_node(QuantityKind::kParameter, std::move(name))) {
  if (this->name().empty()) throw ModelError("a parameter needs a name");
  Access::node(*this).value = Access::node(*this).stated_value = value;
  set_limits(lower, upper);
}

double Parameter::lower() const { return node_of(*this).limits.lower; }
double Parameter::upper() const { return node_of(*this).limits.upper; }
bool Parameter::is_fixed() const { return node_of(*this).is_fixed; }

void Parameter::set_value(double value) const {
  set_fitted_value(*this, value);
  Access::node(*this).stated_value = value;
}

void set_fitted_value(const Parameter& parameter, double value) {
  detail::QuantityNode& node = Access::node(parameter);
  check_parameter(parameter.name(), value, node.hard_limits);
  node.value = value;
  node.limits = limits_at(parameter, value);
}

void Parameter::set_limits(double lower, double upper) const {
  check_parameter(name(), value(), {lower, upper});
  Access::node(*this).limits = Access::node(*this).hard_limits = {lower, upper};
}

detail::HiddenState detail::hidden_state(const Parameter& parameter) {
  return {node_of(parameter).stated_value, node_of(parameter).hard_limits};
}

void detail::set_hidden_state(const Parameter& parameter, const HiddenState& state) {
  Access::node(parameter).stated_value = state.stated_value;
  Access::node(parameter).hard_limits = state.hard_limits;
}

void make_limits_soft(const Parameter& parameter) {
  Range& hard = Access::node(parameter).hard_limits;
  hard.upper = kInfinity;
  if (hard.lower < 0) hard.lower = -kInfinity;
}

Range limits_at(const Parameter& parameter, double value) {
  const detail::QuantityNode& node = node_of(parameter);
  return {value < node.limits.lower ? node.hard_limits.lower : node.limits.lower,
          value > node.limits.upper ? node.hard_limits.upper : node.limits.upper};
}

void Parameter::fix() const { Access::node(*this).is_fixed = true; }
void Parameter::release() const { Access::node(*this).is_fixed = false; }

void Parameter::fix(double value) const {
  set_value(value);
  fix();
}

Observable::Observable(std::string name, double lower, double upper)
    : Observable(std::move(name), std::vector<Range>{{lower, upper}}) {}

Observable::Observable(std::string name, std::vector<Range> ranges)
    : Quantity(make_node(QuantityKind::kObservable, std::move(name))) {
  if (this->name().empty()) throw ModelError("an observable needs a name");
  Access::node(*this).has_observables = true;
  set_ranges(std::move(ranges));
}

const std::vector<Range>& Observable::ranges() const { return node_of(*this).ranges; }

bool Observable::contains(double x) const {
  const support::StandardFloatMode float_mode;
  return std::ranges::any_of(ranges(), [x](Range r) { return r.lower <= x && x <= r.upper; });
}

void Observable::set_range(double lower, double upper) const { set_ranges({{lower, upper}}); }

void Observable::set_ranges(std::vector<Range> ranges) const {
  const support::StandardFloatMode float_mode;
  QuantityNode& node = Access::node(*this);
  if (is_category()) {
    throw ModelError(fmt::format(
        "the category '{}' has values in place of a range; make one with other values", name()));
  }
  node.ranges = checked_ranges(node.name, std::move(ranges));
  ++node.version;
}

const std::vector<State>& Observable::states() const { return node_of(*this).states; }

const std::string& Observable::label() const {
  return node_of(*this).label.empty() ? name() : node_of(*this).label;
}
const std::string& Observable::unit() const { return node_of(*this).unit; }

void Observable::set_label(std::string label, std::string unit) const {
  Access::node(*this).label = std::move(label);
  Access::node(*this).unit = std::move(unit);
}

Quantity derived(std::vector<Quantity> arguments, NodeFunction function, std::string name) {
  const auto make = std::ranges::any_of(arguments, is_array) ? derived_array : function_of;
  return make(std::move(arguments), std::move(function), std::move(name));
}

Quantity function_of(std::vector<Quantity> arguments, NodeFunction function, std::string name) {
  if (function.arity() && *function.arity() != arguments.size()) {
    throw ModelError(fmt::format("derived: the function takes {} values, but {} are listed",
                                 *function.arity(), arguments.size()));
  }
  auto node = make_node(QuantityKind::kFunction, std::move(name));
  set_arguments(*node, std::move(arguments));
  node->function = std::move(function);
  return Access::quantity(std::move(node));
}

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
  Quantity result = derived(std::move(arguments), build, std::move(name));
  Access::node(result).formula = std::move(text);
  return result;
}

std::vector<Quantity> in_dependency_order(const std::vector<Quantity>& roots,
                                          const std::function<bool(const QuantityNode&)>& is_open) {
  std::vector<Quantity> order;
  std::unordered_set<const QuantityNode*> seen;
  std::vector<std::pair<const Quantity*, std::size_t>> path;
  const auto enter = [&](const Quantity& quantity) {
    const QuantityNode& node = node_of(quantity);
    if (!seen.insert(&node).second) return;
    path.emplace_back(&quantity, !is_open || is_open(node) ? 0 : node.arguments.size());
  };
  for (const Quantity& root : roots) {
    for (enter(root); !path.empty();) {
      auto& [quantity, next] = path.back();
      const std::vector<Quantity>& arguments = node_of(*quantity).arguments;
      if (next < arguments.size()) {
        enter(arguments[next++]);
      } else {
        order.push_back(*quantity);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<Parameter> parameters_of(const std::vector<Quantity>& roots) {
  std::vector<Parameter> parameters;
  for (const Quantity& quantity : in_dependency_order(roots)) {
    if (node_of(quantity).kind == QuantityKind::kParameter) {
      parameters.push_back(Access::parameter(quantity));
    }
  }
  return parameters;
}

std::vector<Quantity> variables_of(const std::vector<Quantity>& roots) {
  std::vector<Quantity> variables = in_dependency_order(
      roots, [](const QuantityNode& node) { return node.kind != QuantityKind::kParameters; });
  std::erase_if(variables, [](const Quantity& quantity) {
    const QuantityKind kind = node_of(quantity).kind;
    return kind != QuantityKind::kParameter && kind != QuantityKind::kParameters;
  });
  return variables;
}

std::vector<Observable> observables_of(const std::vector<Quantity>& roots) {
  const support::StandardFloatMode float_mode;
  std::vector<Observable> observables;
  for (const Quantity& quantity : in_dependency_order(roots, &QuantityNode::has_observables)) {
    if (!is_observable(quantity)) continue;
    const auto twin = std::ranges::find(observables, quantity.name(), &Observable::name);
    if (twin == observables.end()) {
      observables.push_back(Access::observable(quantity));
    } else if (twin->ranges() != node_of(quantity).ranges) {
      throw ModelError(fmt::format(
          "two observables named '{}' have different ranges in one model; use one of them",
          quantity.name()));
    }
  }
  return observables;
}

bool has_name(const std::vector<Observable>& observables, std::string_view name) {
  return std::ranges::any_of(observables, [&](const Observable& o) { return o.name() == name; });
}

std::vector<Observable> without(std::vector<Observable> observables,
                                const std::vector<Observable>& others) {
  std::erase_if(observables, [&](const Observable& o) { return has_name(others, o.name()); });
  return observables;
}

}  // namespace stitch::fit
