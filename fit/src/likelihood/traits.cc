#include <stitch/gradients/dependence.h>

#include "fit/src/likelihood/stitched_loss.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

/// The nodes of a model's arguments, by how it uses them.
struct Uses {
  std::vector<Value> linear;
  std::vector<Value> shaping;
  std::vector<Value> edges;
  std::vector<Value> peaks;
  std::vector<Value> constrained;
};

Uses uses_in(const Terms& terms, const Stitcher& stitcher) {
  Uses uses;
  const auto add_to = [&](std::vector<Value>& nodes, const Quantity& quantity) {
    if (const Value node = stitcher.any_node_of(quantity); !node.empty()) nodes.push_back(node);
  };
  const auto add = [&](const Quantity& quantity, ArgumentUse use) {
    add_to(use == ArgumentUse::kLinear ? uses.linear : uses.shaping, quantity);
    if (use == ArgumentUse::kEdge) add_to(uses.edges, quantity);
  };
  for (const auto& term : terms) {
    const TermDescription& description = term->description();
    if (description.type == TermType::kHistFactory) continue;
    if (description.type == TermType::kConstraint) {
      for (const Quantity& quantity : description.quantities) add_to(uses.constrained, quantity);
      continue;
    }
    if (description.density) {
      for (const detail::DensityNode* node : node_of(*description.density).tree()) {
        const std::vector<Quantity>& arguments = node->description.arguments;
        for (std::size_t i = 0; i < arguments.size(); ++i) add(arguments[i], node->use_of(i));
      }
      for (const Observable& x : description.density->observables()) {
        for (const ShapeHint& hint : node_of(*description.density).hints(x.name())) {
          if (hint.centre.parameters().empty()) continue;
          for (const Parameter& one : parameters_of({hint.centre, hint.width}))
            add_to(uses.peaks, one);
        }
      }
      continue;
    }
    for (std::size_t i = 0; i < description.quantities.size(); ++i) {
      const bool is_curve = i == 0 && description.type == TermType::kLeastSquares;
      add(description.quantities[i], is_curve ? ArgumentUse::kLinear : ArgumentUse::kShape);
      add_to(uses.peaks, description.quantities[i]);
    }
  }
  return uses;
}

}  // namespace

std::vector<numeric::Trait> traits_of(const Terms& terms, const Stitcher& stitcher,
                                      const std::vector<Variable>& variables) {
  std::vector<Value> scalars;
  for (const Variable& variable : variables) {
    if (!variable.empty()) scalars.push_back(variable);
  }
  const Uses uses = uses_in(terms, stitcher);
  const auto linear = stitch::detail::dependence(uses.linear, scalars);
  const auto shaping = stitch::detail::dependence(uses.shaping, scalars);
  const auto edges = stitch::detail::dependence(uses.edges, scalars);
  const auto peaks = stitch::detail::dependence(uses.peaks, scalars);
  const auto constrained = stitch::detail::dependence(uses.constrained, scalars);

  std::vector<numeric::Trait> traits(variables.size(), {numeric::Role::kNuisance});
  std::size_t k = 0;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].empty()) continue;
    if (constrained[k].is_nonlinear) traits[i].role = numeric::Role::kShape;
    if (linear[k].exists) traits[i].role = numeric::Role::kAmplitude;
    if (linear[k].is_nonlinear || shaping[k].exists) traits[i].role = numeric::Role::kShape;
    traits[i].is_edge = edges[k].exists;
    traits[i].moves_edge = edges[k].exists || linear[k].is_piecewise || shaping[k].is_piecewise;
    traits[i].moves_peak = peaks[k].exists && traits[i].role == numeric::Role::kShape;
    ++k;
  }
  return traits;
}

}  // namespace stitch::fit
