#include "gradients/src/sparse/folding.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>

#include <algorithm>

#include "gradients/src/activity.h"
#include "graph/src/serial_runtime.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/refusal.h"

namespace stitch::detail {
namespace {

bool only_passes_on(const Node& node) { return node.is(kIdentity) || node.is(kStopGradient); }

bool can_fold(const Node& node) {
  if (node.is(kSize)) return node.input(0).shape()[static_cast<int>(node.ints()[0])] != kDynamic;
  if (node.is(kConstant) || only_passes_on(node)) return true;
  return node.op->evaluate != nullptr && node.op->role != Role::kLeaf && !needs_session(node);
}

}  // namespace

std::optional<Array> ConstantFolder::evaluate(const Value& value) {
  const auto is_computed = [&](const Node& node, std::size_t /*operand*/ = 0) {
    return can_fold(node) && !node.is(kSize) && !known_.contains(&node);
  };
  const std::vector<const Node*> nodes = ancestors(std::array{&node_of(value)}, is_computed);
  if (!std::ranges::all_of(nodes, [](const Node* node) { return can_fold(*node); }))
    return std::nullopt;

  // Patterns are large, so each array goes after its last use.
  std::unordered_map<const Node*, const Node*> last_user;
  for (const Node* node : nodes) {
    for (const Node* input : node->inputs) last_user[input] = is_computed(*node) ? node : nullptr;
  }
  std::unordered_map<const Node*, Array> arrays;
  SerialRuntime runtime;
  for (const Node* node : nodes) {
    Array& result = arrays[node];
    if (const auto known = known_.find(node); known != known_.end()) {
      result = known->second;
    } else if (node->is(kSize)) {
      result = Array::scalar(node->input(0).shape()[static_cast<int>(node->ints()[0])]);
    } else if (node->is(kConstant)) {
      result = node->attributes->array;
    } else {
      const std::vector<const Array*> operands = transformed(
          node->inputs, [&](const Node* input) -> const Array* { return &arrays.at(input); });
      result =
          only_passes_on(*node) ? *operands[0] : node->op->evaluate({*node, operands, runtime});
      for (const Node* input : node->inputs) {
        if (last_user[input] == node) arrays.erase(input);
      }
    }
    if (!node->is_internal && known_.try_emplace(node, result).second) assumed_.push_back(node);
  }
  return arrays.at(&node_of(value));
}

Value ConstantFolder::folded(const Value& value) {
  if (node_of(value).is(kConstant)) return value;
  const std::optional<Array> array = evaluate(value);
  return array ? value.graph().constant(*array) : value;
}

Value ConstantFolder::guarded(std::string_view call, const Value& value) const {
  if (assumed_.empty()) return value;
  Value is_intact = literal(value, 1);
  for (const Node* node : assumed_) is_intact = gated(is_intact, *node);
  const std::string problem = fmt::format(
      "{}: the run feeds a constant from which the pattern was worked out; make it a placeholder, "
      "and the pattern will follow it",
      call);
  return after(value, {refuse_unless(is_intact > 0, problem)});
}

}  // namespace stitch::detail
