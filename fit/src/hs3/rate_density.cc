#include "fit/src/hs3/rate_density.h"

#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <cmath>
#include <unordered_map>

#include "fit/src/integration/rules.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/stitcher.h"

namespace stitch::fit::hs3 {
namespace {

using Nodes = std::unordered_map<const detail::QuantityNode*, Value>;

// `nodes` holds those of the parameters and the observables.
Value node_for(const Quantity& quantity, Graph graph, Nodes nodes) {
  for (const Quantity& part : in_dependency_order({quantity})) {
    const detail::QuantityNode& node = node_of(part);
    if (nodes.contains(&node)) continue;
    std::vector<Value> arguments;
    arguments.reserve(node.arguments.size());
    for (const Quantity& argument : node.arguments)
      arguments.push_back(nodes.at(&node_of(argument)));
    nodes[&node] = node.kind == QuantityKind::kNumber ? graph.constant(node.value)
                                                      : apply_operation(node, arguments);
  }
  return nodes.at(&node_of(quantity));
}

Rule rule_over(const std::vector<Observable>& observables) {
  std::vector<Panels> axes;
  for (const Observable& x : observables) {
    if (!std::isfinite(x.upper() - x.lower()) || observables.size() > 2) {
      throw ModelError("a rate density needs one or two observables, with finite ranges");
    }
    axes.push_back(subdivided(x.ranges(), observables.size() == 1 ? 360 : 20));
  }
  constexpr int kOrder = 12;
  return *tensor_rule(axes, kOrder, 0, kInfinity);
}

}  // namespace

Density rate_density(const Quantity& rate) {
  const Density shape = custom(rate);
  const std::vector<Parameter> parameters = rate.parameters();
  std::vector<Quantity> arguments(parameters.begin(), parameters.end());
  arguments.emplace_back(0.0);  // Brings the graph if there is no parameter.
  const auto integral = [rate, parameters,
                         rule = rule_over(rate.observables())](const std::vector<Value>& values) {
    Graph graph = values[0].graph();
    Nodes nodes;
    for (std::size_t i = 0; i < parameters.size(); ++i) nodes[&node_of(parameters[i])] = values[i];
    const std::vector<Observable> observables = rate.observables();
    for (std::size_t i = 0; i < observables.size(); ++i) {
      nodes[&node_of(observables[i])] = graph.constant(Array::view(rule.nodes[i]));
    }
    return sum(node_for(rate, graph, std::move(nodes)) * graph.constant(Array::view(rule.weights)));
  };
  return extended(shape, derived(std::move(arguments), integral));
}

}  // namespace stitch::fit::hs3
