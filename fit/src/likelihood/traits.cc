#include "fit/src/likelihood/traits.h"

#include <stitch/gradients/dependence.h>
#include <stitch/gradients/sparse.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <unordered_set>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/density_node.h"

namespace stitch::fit {
namespace {

using stitch::detail::Dependence;
using Slot = StitchedLoss::Slot;

// The elements of an array are told apart by Jacobians, whose patterns take time to find.
constexpr std::size_t kMostElementsToldApart = 256;

/// The largest parts of `quantities` that have a node, and are the same for all events.
std::vector<Quantity> parts_without_events(std::vector<Quantity> quantities,
                                           const Stitcher& stitcher) {
  std::vector<Quantity> parts;
  std::unordered_set<const detail::QuantityNode*> seen;
  for (std::size_t i = 0; i < quantities.size(); ++i) {
    const detail::QuantityNode& node = node_of(quantities[i]);
    if (!seen.insert(&node).second) continue;
    if (node.has_observables || stitcher.any_node_of(quantities[i]).empty()) {
      quantities.insert(quantities.end(), node.arguments.begin(), node.arguments.end());
    } else {
      parts.push_back(quantities[i]);
    }
  }
  return parts;
}

std::vector<Value> stitched_nodes(const std::vector<Quantity>& quantities,
                                  const Stitcher& stitcher) {
  std::vector<Value> nodes =
      transformed(quantities, [&](const Quantity& one) { return stitcher.any_node_of(one); });
  std::erase_if(nodes, [](const Value& node) { return node.empty(); });
  return nodes;
}

/// A model's arguments, by how it uses them.
struct Uses {
  std::vector<Quantity> linear;
  std::vector<Quantity> shaping;
  std::vector<Quantity> edges;
  std::vector<Quantity> peaks;
  std::vector<Quantity> constrained;
};

Uses uses_in(const Terms& terms, const Stitcher& stitcher) {
  Uses uses;
  std::vector<Quantity> hinted;
  const auto add = [&](const Quantity& quantity, ArgumentUse use) {
    (use == ArgumentUse::kLinear ? uses.linear : uses.shaping).push_back(quantity);
    if (use == ArgumentUse::kEdge) uses.edges.push_back(quantity);
  };
  for (const auto& term : terms) {
    const TermDescription& description = term->description();
    if (description.type == TermType::kHistFactory) continue;
    if (description.type == TermType::kConstraint) {
      std::ranges::copy(description.quantities, std::back_inserter(uses.constrained));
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
          hinted.insert(hinted.end(), {hint.centre, hint.width});
        }
      }
      continue;
    }
    for (std::size_t i = 0; i < description.quantities.size(); ++i) {
      const bool is_curve = i == 0 && description.type == TermType::kLeastSquares;
      add(description.quantities[i], is_curve ? ArgumentUse::kLinear : ArgumentUse::kShape);
      uses.peaks.push_back(description.quantities[i]);
    }
  }
  // A hint may be a function of arguments that has no node of its own.
  std::ranges::move(parts_without_events(std::move(hinted), stitcher),
                    std::back_inserter(uses.peaks));
  return uses;
}

void merge_into(Dependence& all, const Dependence& more) {
  all.exists |= more.exists;
  all.is_nonlinear |= more.is_nonlinear;
  all.is_piecewise |= more.is_piecewise;
}

/// The places of the elements of `array` that `node` may depend on. It does so in that `way`.
std::vector<std::size_t> places_behind(const Value& node, const Slot& array,
                                       const Dependence& way) {
  // A choice between pieces has no derivative that would show it.
  if (way.is_piecewise || node.is(array.variable) || !node.shape().is_static() ||
      std::cmp_greater(node.shape().element_count(), kMostElementsToldApart)) {
    return array.places;
  }
  try {
    const SparseValue jacobian = sparse_jacobian(node, std::vector<Value>{array.variable});
    if (!jacobian.has_fixed_pattern()) return array.places;
    return transformed(jacobian.columns, [&](std::int64_t column) { return array.places[column]; });
  } catch (const Error&) {
    // A loss without derivatives still has a value.
    return array.places;
  }
}

/// Adds to `all` how `quantities` depend on each element of `arrays`. The graph's form shows how
/// they depend on a part such as exp(p)[2], and the pattern of its Jacobian which elements it
/// takes.
void add_by_element(const std::vector<Quantity>& quantities, const Stitcher& stitcher,
                    const std::vector<const Slot*>& arrays, std::vector<Dependence>& all) {
  std::vector<Quantity> parts = parts_without_events(quantities, stitcher);
  // An element without a variable of its own has that of its array.
  std::erase_if(parts, [&](const Quantity& part) {
    return stitcher.any_node_of(part).shape().is_scalar() &&
           std::ranges::none_of(variables_of({part}), is_array);
  });
  const std::vector<Value> roots = stitched_nodes(quantities, stitcher);
  const std::vector<Value> nodes = stitched_nodes(parts, stitcher);
  const auto variables = transformed(arrays, [](const Slot* one) { return Value(one->variable); });
  const std::vector<Dependence> on_parts = stitch::detail::dependence(roots, nodes);
  const std::vector<Dependence> on_arrays = stitch::detail::dependence(roots, variables);
  for (std::size_t p = 0; p < nodes.size(); ++p) {
    const std::vector<Dependence> own = stitch::detail::dependence({nodes[p]}, variables);
    for (std::size_t a = 0; a < arrays.size(); ++a) {
      if (!own[a].exists) continue;
      // The graph may have simplified the part's node away.
      Dependence way = on_parts[p].exists ? on_parts[p] : on_arrays[a];
      merge_into(way, own[a]);
      for (const std::size_t i : places_behind(nodes[p], *arrays[a], own[a])) {
        merge_into(all[i], way);
      }
    }
  }
}

}  // namespace

std::vector<numeric::Trait> traits_of(const Terms& terms, const Stitcher& stitcher,
                                      const std::vector<Slot>& slots, std::size_t count) {
  const auto variables = transformed(slots, [](const Slot& slot) { return Value(slot.variable); });
  const auto by_parameter = [&](const std::vector<Quantity>& quantities) {
    const std::vector<Dependence> by_slot =
        stitch::detail::dependence(stitched_nodes(quantities, stitcher), variables);
    std::vector<Dependence> all(count);
    std::vector<const Slot*> small_arrays;
    for (std::size_t s = 0; s < slots.size(); ++s) {
      const std::vector<std::size_t>& places = slots[s].places;
      if (by_slot[s].exists && places.size() > 1 && places.size() <= kMostElementsToldApart) {
        small_arrays.push_back(&slots[s]);
      } else {
        for (const std::size_t i : places) merge_into(all[i], by_slot[s]);
      }
    }
    if (!small_arrays.empty()) add_by_element(quantities, stitcher, small_arrays, all);
    return all;
  };
  const Uses uses = uses_in(terms, stitcher);
  const std::vector<Dependence> linear = by_parameter(uses.linear);
  const std::vector<Dependence> shaping = by_parameter(uses.shaping);
  const std::vector<Dependence> edges = by_parameter(uses.edges);
  const std::vector<Dependence> peaks = by_parameter(uses.peaks);
  const std::vector<Dependence> constrained = by_parameter(uses.constrained);

  std::vector<numeric::Trait> traits(count, {numeric::Role::kNuisance});
  for (std::size_t i = 0; i < count; ++i) {
    if (constrained[i].is_nonlinear) traits[i].role = numeric::Role::kShape;
    if (linear[i].exists) traits[i].role = numeric::Role::kAmplitude;
    if (linear[i].is_nonlinear || shaping[i].exists) traits[i].role = numeric::Role::kShape;
    traits[i].is_edge = edges[i].exists;
    traits[i].moves_edge = edges[i].exists || linear[i].is_piecewise || shaping[i].is_piecewise;
    traits[i].moves_peak = peaks[i].exists && traits[i].role == numeric::Role::kShape;
  }
  return traits;
}

}  // namespace stitch::fit
