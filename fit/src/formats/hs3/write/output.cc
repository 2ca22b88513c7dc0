#include "fit/src/formats/hs3/write/output.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fit/src/model/arrays/arrays.h"
#include "support/json/json_trees.h"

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

// The library would write null.
void require_finite(const Tree& tree) {
  if (tree.is_structured()) {
    for (const Tree& child : tree) require_finite(child);
  } else if (tree.is_number_float() && !std::isfinite(tree.get<double>())) {
    refuse_to_write(fmt::format("the number {}", tree.get<double>()), "make it finite");
  }
}

std::string stem_for(const Quantity& quantity) {
  const std::vector<Parameter> parameters = quantity.parameters();
  if (!quantity.name().empty()) return quantity.name();
  return parameters.empty() ? "measured" : parameters[0].name();
}

void refuse_arrays(const Quantity& quantity) {
  const std::vector<Quantity>& arguments = node_of(quantity).arguments;
  const auto array = std::ranges::find_if(arguments, is_array);
  if (array == arguments.end()) return;
  refuse_to_write(fmt::format("an operation on {}, which is an array,", label_of(*array)),
                  "write it with the array's elements");
}

}  // namespace

void refuse_to_write(std::string_view what, std::string_view way_out) {
  throw ModelError(fmt::format("cannot write {} as HS3; {}", what, way_out));
}

std::string text_of(const Tree& tree) {
  require_finite(tree);
  return tree.dump();
}

Tree axis_over(const std::string& name, Range range) {
  Tree axis = {{"name", name}};
  if (std::isfinite(range.lower)) axis["min"] = range.lower;
  if (std::isfinite(range.upper)) axis["max"] = range.upper;
  return axis;
}

Output::Output(const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) name_of(parameter);
}

Output::~Output() {
  for (Tree* large :
       {&data, &distributions, &functions, &domain, &global_observables, &start_values})
    support::take_apart(*large);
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
  if (is_number(quantity)) return add_variable("number", node.value, {}, true);
  if (node.kind == QuantityKind::kObservable) {
    if (!node.states.empty()) {
      refuse_to_write(fmt::format("the category '{}'", node.name), "write a loss for each state");
    }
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
  const std::vector<Quantity> parts = in_dependency_order({quantity});
  std::ranges::for_each(parts, refuse_arrays);
  for (const Quantity& part : parts) {
    if (node_of(part).arguments.empty() || names_.contains(&node_of(part))) continue;
    name = add_function(part);
    names_.emplace(&node_of(part), Named{part, name});
  }
  return name;
}

Tree Output::value(const Quantity& quantity) {
  return is_number(quantity) ? Tree(quantity.value()) : Tree(name_of(quantity));
}

Tree Output::values(std::span<const Quantity> quantities) {
  return transformed(quantities, std::bind_front(&Output::value, this));
}

std::string Output::operand(const Quantity& quantity) {
  return is_number(quantity) ? "(" + text_of(quantity.value()) + ")" : name_of(quantity);
}

std::string Output::expression(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  if (node.arguments.empty()) return operand(quantity);
  refuse_arrays(quantity);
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
  return expression(node.formula, transformed(node.arguments, &Quantity::name), node.arguments);
}

std::string Output::expression(std::string_view formula, const std::vector<std::string>& names,
                               const std::vector<Quantity>& arguments) {
  const auto place = [&](std::string_view name) { return std::ranges::find(names, name); };
  const Formula parsed(formula,
                       {.is_defined = [&](auto name) { return place(name) != names.end(); }});
  std::string text = parsed.portable_text(transformed(parsed.names(), [&](const std::string& name) {
    return operand(arguments[place(name) - names.begin()]);
  }));
  // A shape is a density of an observable only if it mentions it.
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (arguments[i].observables().empty() || std::ranges::count(parsed.names(), names[i]) > 0)
      continue;
    text = fmt::format("({})+0.0*{}", text, operand(arguments[i]));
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
  return add_to(functions, wanted, "generic_function", {{"expression", expression(quantity)}});
}

std::string Output::measured(std::string_view wanted, double value, Range range) {
  std::string name = add_variable(fmt::format("nom_{}", wanted), value, range, true);
  global_observables.push_back(axis_over(name, range));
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
  start_values.push_back({{"name", name}, {"value", value}});
  if (is_const) start_values.back()["const"] = true;
  if (!is_const || range != Range()) domain.push_back(axis_over(name, range));
  return name;
}

std::string Output::add_to(Tree& section, std::string_view wanted, std::string_view type,
                           const Tree& members) {
  std::string name = new_name(wanted);
  section.push_back({{"name", name}, {"type", type}});
  section.back().update(members);
  return name;
}

std::string Output::add_distribution(std::string_view wanted, std::string_view type,
                                     const Tree& members) {
  return add_to(distributions, wanted, type, members);
}

std::string Output::add_data(std::string_view channel, std::string_view type, const Tree& members) {
  return add_to(data, fmt::format("{}{}", kDataPrefix, channel), type, members);
}

std::string Output::add_gaussian_constraint(const Quantity& quantity, double centre, double error) {
  const std::string stem = stem_for(quantity);
  return add_distribution(
      stem + "_constraint", "gaussian_dist",
      {{"x", measured(stem, centre)}, {"mean", value(quantity)}, {"sigma", error}});
}

std::string Output::add_poisson_constraint(const Quantity& mean, double count) {
  const std::string stem = stem_for(mean);
  return add_distribution(
      stem + "_constraint", "poisson_dist",
      {{"x", measured(stem, count, {0, kInfinity})}, {"mean", value(mean)}, {"integer", false}});
}

Tree Output::axes(const Histogram& histogram, const std::vector<Observable>& observables) {
  return transformed(histogram.axes(), [&](const Axis& axis) {
    const Observable& x = *std::ranges::find(observables, axis.name(), &Observable::name);
    const Range span{axis.edges().front(), axis.edges().back()};
    Tree written = axis_over(name_of(x), span);
    const Axis even(Observable(x.name(), span.lower, span.upper), axis.bin_count());
    if (even.edges() == axis.edges()) {
      written["nbins"] = axis.bin_count();
    } else {
      written["edges"] = axis.edges();
    }
    return written;
  });
}

std::string Output::add_histogram(std::string_view channel, const Histogram& histogram,
                                  const std::vector<Observable>& observables) {
  Tree members = {{"axes", axes(histogram, observables)}, {"contents", histogram.counts()}};
  for (const double variance : histogram.variances())
    members["errors"].push_back(std::sqrt(variance));
  return add_data(channel, "binned", members);
}

}  // namespace stitch::fit::hs3
