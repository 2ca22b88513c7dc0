#include "fit/src/formats/hs3/write/output.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit::hs3 {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Names that a formula would take for a constant or a function.
bool is_reserved(const std::string& name) {
  static const std::set<std::string> kReserved{"PI",  "EULER", "pi",   "exp", "log",
                                               "pow", "sqrt",  "abs",  "sin", "cos",
                                               "tan", "erf",   "erfc", "min", "max"};
  return kReserved.contains(name);
}

}  // namespace

void refuse_to_write(std::string_view what, std::string_view way_out) {
  throw ModelError(fmt::format("cannot write {} as HS3; {}", what, way_out));
}

std::string json_string(std::string_view text) { return fmt::format("\"{}\"", text); }

std::string json_strings(const std::vector<std::string>& texts) {
  Texts items;
  std::ranges::transform(texts, std::back_inserter(items), json_string);
  return json_list(items);
}

std::string json_number(double number) {
  if (!std::isfinite(number))
    refuse_to_write(fmt::format("the number {}", number), "make it finite");
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string json_numbers(std::span<const double> numbers) {
  Texts items;
  std::ranges::transform(numbers, std::back_inserter(items), json_number);
  return json_list(items);
}

std::string json_list(const Texts& items) { return fmt::format("[{}]", fmt::join(items, ", ")); }

std::string json_object(const Members& members) {
  Texts items;
  for (const auto& [key, text] : members) items.push_back(fmt::format("\"{}\": {}", key, text));
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

Members range_members(const std::string& name, Range range) {
  Members members{{"name", json_string(name)}};
  if (std::isfinite(range.lower)) members.emplace_back("min", json_number(range.lower));
  if (std::isfinite(range.upper)) members.emplace_back("max", json_number(range.upper));
  return members;
}

Output::Output(const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) name_of(parameter);
}

std::string Output::new_name(std::string_view wanted) {
  std::string stem;
  for (const char c : wanted) {
    if (c != ']') stem += is_letter(c) || (c >= '0' && c <= '9') ? c : '_';
  }
  if (stem.empty() || !is_letter(stem[0]) || is_reserved(stem)) stem.insert(0, "v_");
  std::string name = stem;
  while (uses_.contains(name)) name = fmt::format("{}_{}", stem, ++uses_[stem]);
  uses_[name] = 1;
  return name;
}

std::string Output::name_of(const Quantity& quantity) {
  if (const auto known = names_.find(&node_of(quantity)); known != names_.end()) {
    return known->second.name;
  }
  const detail::QuantityNode& node = node_of(quantity);
  std::string name;
  if (node.kind == QuantityKind::kNumber) return constant("number", node.value);
  if (node.kind == QuantityKind::kObservable) {
    if (node.ranges.size() != 1) {
      refuse_to_write(fmt::format("the union of ranges of '{}'", node.name), "give it one range");
    }
    // RooFit has one range per name.
    const Range range = node.ranges[0];
    std::string& known = observables_[{node.name, range.lower, range.upper}];
    if (known.empty()) {
      known = add_variable(node.name, std::clamp(0.0, range.lower, range.upper), range, false);
    }
    return known;
  }
  if (node.kind == QuantityKind::kParameter) {
    // A default limit would become a written one, which decides results.
    name = add_variable(node.name, node.value, node.hard_limits, node.is_fixed);
    return names_.emplace(&node, Named{quantity, name}).first->second.name;
  }
  // Arguments first, so that a long chain of functions needs no deep recursion.
  for (const Quantity& part : in_dependency_order({quantity})) {
    if (node_of(part).arguments.empty() || names_.contains(&node_of(part))) continue;
    name = add_function(part);
    names_.emplace(&node_of(part), Named{part, name});
  }
  return name;
}

std::string Output::value(const Quantity& quantity) {
  return node_of(quantity).kind == QuantityKind::kNumber ? json_number(quantity.value())
                                                         : json_string(name_of(quantity));
}

std::string Output::values(std::span<const Quantity> quantities) {
  Texts items;
  for (const Quantity& quantity : quantities) items.push_back(value(quantity));
  return json_list(items);
}

std::string Output::operand(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  return node.kind == QuantityKind::kNumber ? "(" + json_number(node.value) + ")"
                                            : name_of(quantity);
}

std::string Output::expression(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  if (node.arguments.empty()) return operand(quantity);
  if (node.kind != QuantityKind::kFunction) {
    const char sign = node.kind == QuantityKind::kSum          ? '+'
                      : node.kind == QuantityKind::kDifference ? '-'
                      : node.kind == QuantityKind::kProduct    ? '*'
                                                               : '/';
    const std::string left = operand(node.arguments[0]);
    return left + sign + operand(node.arguments[1]);
  }
  if (node.formula.empty()) {
    refuse_to_write(node.name.empty() ? "a lambda" : fmt::format("the lambda '{}'", node.name),
                    "give it as a formula");
  }
  const auto argument = [&](std::string_view name) {
    return std::ranges::find(node.arguments, name, &Quantity::name);
  };
  const Formula parsed(node.formula, {.is_defined = [&](std::string_view name) {
                         return argument(name) != node.arguments.end();
                       }});
  Texts operands;
  for (const std::string& name : parsed.names()) operands.push_back(operand(*argument(name)));
  std::string text = parsed.portable_text(operands);
  // A shape is a density of an observable only if it mentions it.
  for (const Quantity& unused : node.arguments) {
    if (unused.observables().empty() || std::ranges::count(parsed.names(), unused.name()) > 0)
      continue;
    text = fmt::format("({})+0.0*{}", text, operand(unused));
  }
  return text;
}

std::string Output::add_function(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  const std::string wanted = node.name.empty() ? "function" : node.name;
  if (node.kind == QuantityKind::kSum) {
    return add_to(functions, wanted, "sum", {{"summands", values(node.arguments)}});
  }
  if (node.kind == QuantityKind::kProduct) {
    return add_to(functions, wanted, "product", {{"factors", values(node.arguments)}});
  }
  return add_to(functions, wanted, "generic_function",
                {{"expression", json_string(expression(quantity))}});
}

std::string Output::constant(std::string_view wanted, double value) {
  return add_variable(wanted, value, {}, true);
}

std::string Output::measured(std::string_view wanted, double value, Range range) {
  std::string name = add_variable(fmt::format("nom_{}", wanted), value, range, true);
  global_observables.push_back(json_object(range_members(name, range)));
  return name;
}

std::string Output::with_variable(const Observable& x, std::string name,
                                  const std::function<std::string()>& write) {
  // Functions of `x` differ inside and outside.
  const auto forget_functions = [&] {
    std::erase_if(names_, [&](const auto& entry) {
      return has_name(entry.second.quantity.observables(), x.name());
    });
  };
  std::string& current = observables_[{x.name(), x.lower(), x.upper()}];
  std::swap(current, name);
  forget_functions();
  std::string written = write();
  std::swap(current, name);
  forget_functions();
  return written;
}

std::string Output::add_variable(std::string_view wanted, double value, Range range,
                                 bool is_const) {
  std::string name = new_name(wanted);
  Members members{{"name", json_string(name)}, {"value", json_number(value)}};
  if (is_const) members.emplace_back("const", "true");
  start_values.push_back(json_object(members));
  if (!is_const || range != Range()) domain.push_back(json_object(range_members(name, range)));
  return name;
}

std::string Output::add_to(Texts& section, std::string_view wanted, std::string_view type,
                           Members members) {
  std::string name = new_name(wanted);
  members.insert(members.begin(), {{"name", json_string(name)}, {"type", json_string(type)}});
  section.push_back(json_object(members));
  return name;
}

std::string Output::add_distribution(std::string_view wanted, std::string_view type,
                                     Members members) {
  return add_to(distributions, wanted, type, std::move(members));
}

std::string Output::add_data(std::string_view channel, std::string_view type, Members members) {
  return add_to(data, fmt::format("{}{}", kDataPrefix, channel), type, std::move(members));
}

std::string Output::axes(const Histogram& histogram, const std::vector<Observable>& observables) {
  Texts items;
  for (const Axis& axis : histogram.axes()) {
    const Observable& x = *std::ranges::find(observables, axis.name(), &Observable::name);
    const Range span{axis.edges().front(), axis.edges().back()};
    Members members = range_members(name_of(x), span);
    if (Axis(Observable(x.name(), span.lower, span.upper), axis.bin_count()).edges() ==
        axis.edges()) {
      members.emplace_back("nbins", fmt::format("{}", axis.bin_count()));
    } else {
      members.emplace_back("edges", json_numbers(axis.edges()));
    }
    items.push_back(json_object(members));
  }
  return json_list(items);
}

std::string Output::add_histogram(std::string_view channel, const Histogram& histogram,
                                  const std::vector<Observable>& observables) {
  Members members{{"axes", axes(histogram, observables)},
                  {"contents", json_numbers(histogram.counts())}};
  std::vector<double> errors = histogram.variances();
  for (double& error : errors) error = std::sqrt(error);
  if (!errors.empty()) members.emplace_back("errors", json_numbers(errors));
  return add_data(channel, "binned", std::move(members));
}

}  // namespace stitch::fit::hs3
