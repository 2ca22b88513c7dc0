#include <stitch/gradients/dependence.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "graph/src/primitive.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

bool is_linear_in(const Node& node, std::size_t operand) {
  const Role role = node.op->role;
  if (role == Role::kIdentity || role == Role::kMovement) return true;
  if (node.is(kMultiply)) return node.inputs[0] != node.inputs[1];
  if (node.is(kDivide)) return operand == 0;
  if (node.is(kSelect)) return operand > 0;
  return node.is(kAdd) || node.is(kSubtract) || node.is(kNegate) || node.op->name == "matmul";
}

bool has_pieces(const Node& node) {
  constexpr std::array<std::string_view, 18> kNames = {
      "abs",   "ceil", "copysign", "floor",   "floor_divide", "fmod",
      "less",  "max",  "maximum",  "minimum", "less_equal",   "min",
      "round", "rint", "sign",     "trunc",   "searchsorted", "remainder"};
  const bool truncates = node.is(kCast) && !is_floating(node.dtype());
  return truncates || std::ranges::count(kNames, node.op->name) > 0;
}

}  // namespace

std::vector<Dependence> dependence(const std::vector<Value>& outputs,
                                   const std::vector<Value>& inputs) {
  const std::vector<const Node*> roots = nodes_of(outputs);
  const std::vector<const Node*> nodes = ancestors(roots);
  NodeMap<Dependence> on;
  for (const Node* root : roots) on[*root].exists = true;
  for (const Node* node : std::views::reverse(nodes)) {
    const Dependence own = on.get(*node);
    if (!own.exists || node->is(kSize)) continue;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      Dependence& operand = on[node->input(i)];
      const bool is_array = !node->shape().is_scalar() || !node->input(i).shape().is_scalar();
      operand.exists = true;
      operand.is_nonlinear |= own.is_nonlinear || !is_linear_in(*node, i);
      operand.is_piecewise |= own.is_piecewise || (is_array && has_pieces(*node));
    }
  }
  std::vector<Dependence> result;
  result.reserve(inputs.size());
  for (const Value& input : inputs) result.push_back(on.get(node_of(input)));
  return result;
}

}  // namespace stitch::detail
