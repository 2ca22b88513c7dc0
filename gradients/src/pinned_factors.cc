#include "gradients/src/pinned_factors.h"

#include <stitch/ops/logic.h>

#include "gradients/src/reverse.h"
#include "gradients/src/vectorize.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Sizes stay live, so that their symbols are kept.
bool depends_on_point(const Node& node, std::size_t operand) {
  const Node& input = node.input(operand);
  const bool is_only_named = node.is(kGate) && operand == 1;
  return !is_only_named && !input.is(kConstant) && !input.is(kZero) && !input.is(kSize);
}

// Those of `ancestors` that are not marked yet. It marks them.
template <class Follow>
std::vector<const Node*> new_ancestors(const Node& root, NodeMap<bool>& is_marked, Follow follow) {
  if (is_marked.get(root)) return {};
  std::vector<const Node*> nodes =
      ancestors(std::array{&root}, [&](const Node& node, std::size_t operand) {
        return !is_marked.get(node.input(operand)) && follow(node, operand);
      });
  for (const Node* node : nodes) is_marked[*node] = true;
  return nodes;
}

}  // namespace

LinearPart::LinearPart(const Node& root, const Values& seeds)
    : root_(root), first_id_(std::ranges::min(nodes_of(without_holes(seeds)), {}, &Node::id)->id) {
  for (const Value& seed : without_holes(seeds)) {
    copies_[node_of(seed)] = seed;
    is_seen_[node_of(seed)] = true;
  }
}

Value LinearPart::copy(const Value& derivative) {
  if (derivative.empty()) return {};
  const Node& result = node_of(derivative);
  const auto is_new = [&](const Node& node, std::size_t operand) {
    return node.input(operand).id >= first_id_;
  };
  for (const Node* node : new_ancestors(result, is_seen_, is_new)) {
    if (!copies_.affects(*node)) continue;
    Values operands = copies_.operands(*node);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!copies_.contains(node->input(i)) && depends_on_point(*node, i)) {
        operands[i] = pinned(node->input(i));
      }
    }
    copies_[*node] = apply_op(*node->op, operands, node->attributes);
  }
  return copies_.contains(result) ? copies_.of(result) : pinned(result);
}

Value LinearPart::pinned(const Node& factor) {
  Value& pin = pins_[factor];
  if (pin.empty()) pin = apply_op(kPinWith, {value_of(factor), value_of(root_)}, with_ints({1}));
  return pin;
}

PinnedFactors& PinnedFactors::of(const Node& pin, const Activity& activity) {
  std::shared_ptr<PinnedFactors>& shared = activity.pinned_factors(root_of(pin));
  if (shared == nullptr) shared = std::make_shared<PinnedFactors>(root_of(pin), activity);
  return *shared;
}

const Values& PinnedFactors::inputs_with(const Node& pin) {
  for (const Node* start : {&root_, &pin}) {
    for (const Node* node : new_ancestors(start->input(0), is_searched_, is_differentiable_edge)) {
      if (activity_.is_input(*node)) inputs_.push_back(value_of(*node));
    }
  }
  return inputs_;
}

PinnedFactors::Sweep::Sweep(const Node& root, const Activity& activity, const Values& inputs,
                            const Values& seeds)
    : forward(activity, masks), linear_part(root, seeds) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!seeds[i].empty()) forward.seed(node_of(inputs[i]), {seeds[i]});
  }
}

Value PinnedFactors::tangent(const Node& pin, const Values& inputs, std::span<const Value> seeds) {
  std::vector<const Node*> direction;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!seeds[i].empty()) append(direction, std::array{&node_of(inputs[i]), &node_of(seeds[i])});
  }
  auto found = sweeps_.find(direction);
  if (found == sweeps_.end()) {
    found =
        sweeps_.try_emplace(direction, root_, activity_, inputs, own_nodes(joined(seeds))).first;
  }
  Sweep& sweep = found->second;
  // An inner pin takes its tangent straight from the seeds.
  const auto follow = [](const Node& node, std::size_t operand) {
    return !is_pin(node) && is_differentiable_edge(node, operand);
  };
  for (const Node* node : new_ancestors(pin.input(0), sweep.is_pushed, follow)) {
    sweep.forward.push(*node);
  }
  return sweep.linear_part.copy(exported(sweep.forward.tangent(pin.input(0))).value);
}

Values pull_through_factors(std::span<const PinCotangent> pins, const Values& inputs) {
  Values outputs;
  Values seeds;
  Values masks;
  for (const auto& [pin, cotangent] : pins) {
    seeds.push_back(own_node(cotangent.value));
    Value& output = outputs.emplace_back(value_of(pin->input(0)));
    if (cotangent.mask == nullptr) continue;
    output = select(masks.emplace_back(own_node(cotangent.mask->is_live)), output, 0);
  }
  LinearPart linear_part(root_of(*pins[0].pin), joined(seeds, masks));
  return transformed(pull_back(outputs, inputs, seeds),
                     [&](const Value& term) { return linear_part.copy(term); });
}

}  // namespace stitch::detail
