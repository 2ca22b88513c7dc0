#include "gradients/src/forward.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include "gradients/src/pinned.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

Value added(const Value& total, const Value& term) { return total.empty() ? term : total + term; }

}  // namespace

void Forward::seed(const Node& input, const Value& tangent) {
  tangents_[input] = seeds_[input] = added(seeds_[input], tangent);
}

void Forward::sweep() {
  for (const Node* node : activity_.nodes()) push(*node);
}

void Forward::push(const Node& node) {
  Value flow;
  if (node.is(kElement)) {
    flow = through_element(node);
  } else if (is_pin(node)) {
    flow = through_pin(node);
  } else if (node.op->role == Role::kElementwise) {
    flow = through_elementwise(node);
  } else {
    flow = through_rule(node);
  }
  if (flow.empty()) return;
  if (flow.dtype() != node.dtype()) flow = cast(flow, node.dtype());
  flow = gated(conform(flow, ValueAccess::value(flow, node)), node);
  tangents_[node] = added(tangents_[node], flow);
}

Value Forward::through_elementwise(const Node& node) const {
  if (activity_.is_round_trip(node)) {
    const Value& inner = tangent(node.input(0).input(0));
    return inner.empty() ? inner : gated(inner, node.input(0));
  }
  Value total;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& operand = tangent(node.input(i));
    if (operand.empty() || !is_differentiable_edge(node, i)) continue;
    const Partial partial =
        node.op->elementwise.partial({ValueAccess::value(operand, node)}, static_cast<int>(i));
    Value term = scaled(operand, partial);
    if (!partial.condition.empty()) {
      term = partial.when ? select(partial.condition, term, 0) : select(partial.condition, 0, term);
    }
    total = added(total, term);
  }
  return total;
}

Value Forward::through_element(const Node& node) const {
  const auto found = tuple_tangents_.find(node.inputs[0]);
  if (found == tuple_tangents_.end() || !is_floating(node.dtype())) return {};
  return found->second[node.ints()[0]];
}

Value Forward::through_pin(const Node& node) const {
  const PinnedDerivative derivative(node, activity_);
  std::vector<Value> seeds;
  for (const Value& input : derivative.inputs()) seeds.push_back(seeds_.get(node_of(input)));
  return derivative.tangent(seeds);
}

Value Forward::through_rule(const Node& node) {
  std::vector<Value> operands;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (tangent(node.input(i)).empty() || !is_differentiable_edge(node, i)) continue;
    operands.resize(node.inputs.size());
    operands[i] = tangent(node.input(i));
  }
  if (operands.empty()) return {};
  if (passes_derivatives(node)) {
    return is_gate(node) ? apply_op(*node.op, {operands[0], value_of(node.input(1))}) : operands[0];
  }

  const JvpContext context{{value_of(node)}, operands};
  if (node.op->jvp != nullptr) return node.op->jvp(context);
  if (node.op->tuple.jvp == nullptr) throw_not_differentiable(node);
  tuple_tangents_[&node] = node.op->tuple.jvp(context);
  return {};
}

std::vector<Value> push_forward(std::span<const Value> outputs, std::span<const Value> inputs,
                                std::span<const Value> tangents) {
  const InternalNodes internal;
  std::vector<const Node*> moving;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].empty()) moving.push_back(&node_of(inputs[i]));
  }
  const Activity activity(nodes_of(outputs), moving);
  Forward forward(activity);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].empty()) forward.seed(node_of(inputs[i]), tangents[i]);
  }
  forward.sweep();

  std::vector<Value> results(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i)
    results[i] = forward.tangent(node_of(outputs[i]));
  return results;
}

}  // namespace stitch::detail
