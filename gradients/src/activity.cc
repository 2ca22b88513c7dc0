#include "gradients/src/activity.h"

#include <stitch/ops/arithmetic.h>

#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

bool carries_derivative(const Node& node) {
  return node.type->is_tuple || is_floating(node.dtype());
}

}  // namespace

bool is_differentiable_edge(const Node& node, std::size_t operand) {
  return operand < node.op->differentiable_operands && carries_derivative(node) &&
         carries_derivative(node.input(operand));
}

Activity::Activity(std::span<const Node* const> outputs, std::span<const Node* const> inputs) {
  if (inputs.empty()) return;
  for (const Node* input : inputs) flags_[*input].is_input = true;
  const std::uint32_t first = std::ranges::min(inputs, {}, &Node::id)->id;
  const auto may_lead_to_input = [&](const Node& node, std::size_t operand) {
    return node.input(operand).id >= first && is_differentiable_edge(node, operand);
  };
  for (const Node* node : ancestors(outputs, may_lead_to_input)) {
    Flags& flags = flags_[*node];
    for (std::size_t i = 0; i < node->inputs.size() && !flags.has_active_operand; ++i) {
      flags.has_active_operand = is_active(*node, i);
    }
    flags.is_active = flags.is_input || flags.has_active_operand;
    if (!flags.is_active) continue;
    nodes_.push_back(node);
    powers_.visit(*node, flags.is_input);
  }
}

bool Activity::is_round_trip(const Node& node) const {
  const Primitive* undone = node.op->elementwise.undoes;
  return undone != nullptr && node.input(0).is(*undone) && !is_input(node.input(0));
}

Value gated(const Value& derivative, const Node& node) {
  if (node.is_internal) return derivative;
  return apply_op(kGate, {derivative, ValueAccess::value(derivative, node)});
}

bool is_gate(const Node& node) { return node.is(kGate) || node.is(kSeedGate); }

bool holds_op(const Node& node, const Primitive& op) {
  return holds(node, [&](const Node& each) { return each.is(op); });
}

bool holds(const Node& node, const std::function<bool(const Node&)>& is_sought) {
  if (is_sought(node)) return true;
  if (node.attributes == nullptr) return false;
  return std::ranges::any_of(node.attributes->bodies, [&](const auto& body) {
    return std::ranges::any_of(ancestors(nodes_of(body->results)),
                               [&](const Node* inner) { return holds(*inner, is_sought); });
  });
}

Value scaled(const Value& x, const Partial& partial) {
  const Value product = partial.factor.empty() ? x : x * partial.factor;
  return partial.is_negated ? -product : product;
}

void throw_not_differentiable(const Node& node) {
  reject<GraphError>(
      "{} has no derivative rule; give it one, or wrap its operands in stop_gradient()",
      describe(node));
}

}  // namespace stitch::detail
