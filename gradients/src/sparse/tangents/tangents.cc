#include "gradients/src/sparse/tangents/tangents.h"

#include <algorithm>

#include "gradients/src/sparse/tangents/expansions.h"
#include "graph/src/traversal.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {
namespace {

std::size_t place_id(const Tangent& tangent) { return tangent.place->id; }

Derivative tangent_at(const TangentList& list, const Place* place) {
  if (place == nullptr) return {};
  const auto found = std::ranges::lower_bound(list, place->id, {}, place_id);
  return found != list.end() && found->place == place ? found->derivative : Derivative();
}

}  // namespace

bool are_uniform(const TangentList& list) {
  return std::ranges::all_of(list, [](const Tangent& one) { return one.place->is_uniform(); });
}

Tangents::Tangents(const Activity& activity, Masks& masks, std::span<const Value> parameters,
                   bool prefers_uniform)
    : activity_(activity),
      masks_(masks),
      parameters_(parameters.begin(), parameters.end()),
      places_(parameters),
      forward_(activity, masks),
      prefers_uniform_(prefers_uniform),
      first_new_id_(parameters[0].graph().node_count()) {}

void Tangents::sweep(std::span<const Value> outputs, Goal goal) {
  NodeMap<Use> uses = find_uses(activity_, outputs, goal);
  bool has_pin = false;
  for (const Node* node : activity_.nodes()) {
    has_events_ |= !node->shape().is_static();
    has_pin |= is_pin(*node);
    // Other ranks would know nothing of this one's intermediates.
    if (uses[*node].is_needed && is_collective(*node)) allows_intermediates_ = false;
  }
  prefers_uniform_ |= !allows_intermediates_;
  for (int block = 0; block < std::ssize(parameters_); ++block) {
    const Node& node = node_of(parameters_[block]);
    const bool is_split = (prefers_uniform_ || uses[node].leads_to_opaque_op) && can_split(node);
    append(seeds_[node], seeds(block, node, nullptr, is_split));
    // The derivative of a pin is total, which those in chained parameters are not.
    if (has_pin && activity_.has_active_operand(node)) has_values_ = has_pattern_ = false;
  }
  is_sweeping_ = true;
  for (const Node* node : activity_.nodes()) {
    Use use = uses[*node];
    use.leads_to_opaque_op |= prefers_uniform_;
    if (use.is_needed || (use.is_reached && goal == Goal::kHessian && is_curved(*node, activity_)))
      visit(*node, use);
  }
  is_sweeping_ = false;
}

void Tangents::visit(const Node& node, const Use& use) {
  TangentList& list = lists_[node];
  if (activity_.has_active_operand(node)) list = derive(node, use.leads_to_opaque_op);
  for (const Tangent& seed : seeds_.get(node)) add(list, seed.place, seed.derivative);
  if (!use.is_needed || !is_too_wide(node, use)) return;
  TangentList fresh = promoted(node, use.leads_to_opaque_op && can_split(node));
  before_promotion_[&node] = std::exchange(list, std::move(fresh));
}

void Tangents::look_inside(const Node& node) {
  if (auto before = before_promotion_.extract(&node)) lists_[node] = std::move(before.mapped());
}

const TangentList& Tangents::of(const Node& root) {
  const auto is_new = [&](const Node& node) {
    return node.id >= first_new_id_ && !is_done_.get(node);
  };
  const auto follow = [&](const Node& node, std::size_t operand) {
    return is_new(node.input(operand)) && is_differentiable_edge(node, operand) && !is_pin(node);
  };
  if (!is_new(root)) return lists_[root];
  for (const Node* node : ancestors(std::array{&root}, follow)) {
    is_done_[*node] = true;
    lists_[*node] = derive(*node, !is_sweeping_);
  }
  return lists_[root];
}

TangentList Tangents::derive(const Node& node, bool keeps_uniform) {
  if (node.is(kElement)) return through_element(node);
  if (is_opaque(node, activity_)) return through_opaque(node);
  if (activity_.powers().has_smooth_form(node))
    return through_form(node, activity_.powers().smooth_form(node));
  if (node.op->role == Role::kElementwise || node.op->role == Role::kIdentity)
    return along_each(node, tangent_sources(node, activity_));
  if (node.is(kSum) || node.is(kScatter)) return through_reduction(node, keeps_uniform);
  if (node.is(kConcatenate)) return through_concatenation(node, keeps_uniform);
  if (node.op->role == Role::kMovement) return through_picks(node, keeps_uniform);

  const std::vector<const Node*> sources = tangent_sources(node, activity_);
  const bool is_sparse = node.is(kSparseMatmul);
  if (std::ranges::all_of(places_of(sources), &Place::is_uniform) &&
      (!is_sparse || keeps_uniform || has_events_ || places_of(sources).empty())) {
    return along_each(node, sources);
  }
  if (is_sparse && lists_[node.input(0)].empty()) return through_sparse_matmul(node, keeps_uniform);
  return through_form(node, expansion_of(node));
}

std::optional<SmoothForm> Tangents::expansion(const Node& node) {
  const bool is_expanded = (node.is(kMatmul) || node.is(kSparseMatmul)) &&
                           !is_opaque(node, activity_) &&
                           !std::ranges::all_of(places_of(node.inputs), &Place::is_uniform);
  return is_expanded ? std::optional(expansion_of(node)) : std::nullopt;
}

TangentList Tangents::through_form(const Node& node, const SmoothForm& form) {
  expanded_ = &node;
  TangentList list = of(node_of(form.result));
  expanded_ = nullptr;
  for (Tangent& tangent : list) tangent.derivative = as_tangent_of(node, tangent.derivative);
  return list;
}

void Tangents::add(TangentList& list, const Place* place, const Derivative& derivative) {
  if (place == nullptr || derivative.value.empty()) return;
  const auto next = std::ranges::lower_bound(list, place->id, {}, place_id);
  if (next != list.end() && next->place == place) {
    next->derivative = masks_.sum(next->derivative, derivative);
  } else {
    list.insert(next, {place, derivative});
  }
}

std::vector<const Place*> Tangents::places_of(std::span<const Node* const> nodes) const {
  std::vector<const Place*> found;
  for (const Node* node : nodes) {
    for (const Tangent& tangent : lists_.get(*node)) found.push_back(tangent.place);
  }
  std::ranges::sort(found, {}, &Place::id);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

Derivative Tangents::pushed(const Node& node,
                            const std::function<Derivative(const Node&)>& tangent_of) {
  for (const Node* input : node.inputs) forward_.set(*input, tangent_of(*input));
  if (activity_.is_round_trip(node))
    forward_.set(node.input(0).input(0), tangent_of(node.input(0).input(0)));
  forward_.set(node, {});
  forward_.push(node);
  return forward_.tangent(node);
}

Derivative Tangents::pushed(const Node& node, const Place& place) {
  return pushed(node, [&](const Node& input) { return tangent_at(lists_.get(input), &place); });
}

// A tangent that is one number for all elements stays so, rather than being moved in memory.
Derivative Tangents::pushed_alone(const Node& node, const Derivative& tangent) {
  const Node& array = node_of(tangent.value);
  const bool only_picks = !node.is(kUnslice) && !node.is(kSum) && !node.is(kScatter);
  if (only_picks && tangent.mask == nullptr && array.is(kBroadcast) &&
      array.input(0).shape().is_scalar()) {
    return {conform(gated(value_of(array.input(0)), node), value_of(node))};
  }
  return pushed(
      node, [&](const Node& input) { return &input == node.inputs[0] ? tangent : Derivative(); });
}

TangentList Tangents::along_each(const Node& node, std::span<const Node* const> sources) {
  TangentList list;
  for (const Place* place : places_of(sources)) add(list, place, pushed(node, *place));
  return list;
}

TangentList Tangents::through_picks(const Node& node, bool keeps_uniform) {
  TangentList list;
  for (const auto& [place, derivative] : lists_[node.input(0)]) {
    const bool stays =
        node.is(kBroadcast) || (place->is_uniform() && (keeps_uniform || has_events_));
    if (const Place* moved = stays ? place : places_.moved(*place, node))
      add(list, moved, pushed_alone(node, derivative));
  }
  return list;
}

// A place that all parts have goes on as it is. The others are joined side by side, the first of
// each part, then the second, so that the list is no longer than that of one part.
TangentList Tangents::through_concatenation(const Node& node, bool keeps_uniform) {
  const int axis = from_last(node.shape(), node.ints()[0]);
  std::vector<const Place*> whole = places_of(node.inputs);
  std::erase_if(whole, [&](const Place* place) { return place->varies_along(axis); });
  // Passing on a place that some parts lack puts zeros in the pattern. That is worth it for an
  // opaque op, and for a few parameters of events, whose terms then stay plain sums.
  const bool is_dynamic = is_symbol(dims_of(node.shape())[node.ints()[0]]);
  const bool is_loose = !is_sweeping_ ||
                        ((keeps_uniform || is_dynamic) && whole.size() <= kMostTangents) ||
                        (has_events_ && whole.size() <= kMostPairedTangents);
  std::erase_if(whole, [&](const Place* place) {
    return !is_loose && std::ranges::any_of(node.inputs, [&](const Node* part) {
      return tangent_at(lists_.get(*part), place).value.empty();
    });
  });
  TangentList list;
  for (const Place* place : whole) add(list, place, pushed(node, *place));

  std::vector<std::vector<const Place*>> layers;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    std::size_t layer = 0;
    for (const Tangent& tangent : lists_.get(node.input(i))) {
      if (std::ranges::binary_search(whole, tangent.place->id, {}, &Place::id)) continue;
      if (layer == layers.size()) layers.emplace_back(node.inputs.size());
      layers[layer++][i] = tangent.place;
    }
  }
  for (const std::vector<const Place*>& layer : layers) {
    std::unordered_map<const Node*, const Place*> chosen;
    for (std::size_t i = 0; i < layer.size(); ++i) chosen[node.inputs[i]] = layer[i];
    add(list, places_.joined(layer, node), pushed(node, [&](const Node& part) {
          return tangent_at(lists_.get(part), chosen[&part]);
        }));
  }
  return list;
}

}  // namespace stitch::detail
