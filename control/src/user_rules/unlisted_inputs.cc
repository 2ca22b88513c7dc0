#include "control/src/user_rules/unlisted_inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>

#include "gradients/src/activity.h"
#include "gradients/src/analysis/twins.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Transforms put nodes of their own in front of the one that the user knows.
const Node& as_user_knows(const Node& node) {
  return node.is_internal && node.is(kIdentity) ? as_user_knows(node.input(0)) : node;
}

// The first few variables and placeholders that a derivative of `value` leads to.
std::string origins_of(const Node& value) {
  constexpr std::size_t kMaxCount = 3;
  std::vector<std::string> origins;
  for (const Node* node : ancestors(std::array{&value}, is_differentiable_edge)) {
    if (node->op->role != Role::kLeaf || is_fixed(*node)) continue;
    origins.push_back(origins.size() < kMaxCount ? describe(*node) : "others");
    if (origins.size() > kMaxCount) break;
  }
  return fmt::format("{}", fmt::join(origins, " and "));
}

[[noreturn]] void throw_unlisted(const Node& marker, std::size_t operand) {
  const Node& source = as_user_knows(marker.input(operand));
  const Node& stopped = marker.input(0);
  if (stopped.is(kStopGradient) && &source == &as_user_knows(stopped.input(0))) {
    throw GraphError(fmt::format(
        "the value of a custom derivative is not computed from its inputs, but from {}; compute it "
        "from the inputs, list what it is computed from, or wrap it in stop_gradient() if the rule "
        "gives its whole derivative{}",
        origins_of(source), CallSite::suffix()));
  }
  throw GraphError(fmt::format(
      "the value of a custom derivative depends on {}, which is not among its inputs; list it, or "
      "wrap the value in stop_gradient() if the rule gives its whole derivative{}",
      describe(source), CallSite::suffix()));
}

// Operand 0, which has no derivative. The others are what it depends on beside the listed inputs.
const Primitive kUnlisted({
    .name = "unlisted_inputs",
    .role = Role::kIdentity,
    .infer = [](const Application& op) { return op.type(0); },
    .jvp = [](const JvpContext& op) -> Value {
      const auto moving = std::ranges::find_if_not(op.tangents, &Value::empty);
      throw_unlisted(op.node(), moving - op.tangents.begin());
    },
    .transpose = [](const Operation& op, const Value&, std::size_t operand) -> Value {
      throw_unlisted(op.node(), operand);
    },
    .batch =
        [](const BatchContext& op) {
          return apply_op(*op.node().op, joined(Values{op.batched(0)}, op.operands.subspan(1)));
        },
});

// The last nodes on the ways to `value` that owe nothing to `inputs`. Steps without a derivative
// count as ways, since a bisection reads its equation through comparisons alone.
Values other_sources(const Value& value, const Values& inputs) {
  NodeMap<bool> is_listed;
  const auto is_read = [&](const Node& node, std::size_t operand) {
    if (operand == 0) {
      is_listed[node] = std::ranges::any_of(inputs, [&](const Value& input) {
        std::vector<const Node*> copies;
        return are_twins(node, node_of(input), copies);
      });
    }
    const bool is_named_only =
        passes_derivatives(node) && operand >= node.op->differentiable_operands;
    return !is_listed.get(node) && !is_named_only && !node.is(kSize);
  };
  for (const Value& input : inputs) is_listed[node_of(input)] = true;

  NodeMap<bool> follows_inputs;
  NodeMap<bool> is_found;
  Values sources;
  const auto add_source = [&](const Node& node) {
    if (follows_inputs.get(node) || is_fixed(node) || std::exchange(is_found[node], true)) return;
    if (is_floating(node.dtype())) sources.push_back(value_of(node));
  };
  for (const Node* node : ancestors(std::array{&node_of(value)}, is_read)) {
    std::vector<const Node*> operands;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (is_read(*node, i)) operands.push_back(node->inputs[i]);
    }
    const auto follows = [&](const Node* operand) { return follows_inputs.get(*operand); };
    follows_inputs[*node] = is_listed.get(*node) || std::ranges::any_of(operands, follows);
    if (!follows_inputs.get(*node)) continue;
    for (const Node* operand : operands) add_source(*operand);
  }
  add_source(node_of(value));
  return sources;
}

}  // namespace

Value cut_off_from(const Value& value, const Values& inputs) {
  const Values sources = other_sources(value, inputs);
  Value stopped = stop_gradient(value);
  return sources.empty() ? stopped : apply_op(kUnlisted, joined(Values{stopped}, sources));
}

const Node* value_behind(const Node& cut) {
  const Node& stopped = cut.is(kUnlisted) ? cut.input(0) : cut;
  return stopped.is(kStopGradient) ? stopped.inputs[0] : nullptr;
}

}  // namespace stitch::detail
