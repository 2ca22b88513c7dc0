#include <stitch/gradients/dependence.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "gradients/src/analysis/univariate.h"
#include "graph/src/lists.h"
#include "graph/src/traversal.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Beyond so many inputs, those of products are taken to differ, which keeps the cost linear.
constexpr std::size_t kMostPowerTests = 4096;

bool is_product(const Node& node) { return node.is(kMultiply) || node.is(kMatmul); }

bool is_linear_in(const Node& node, std::size_t operand) {
  const Role role = node.op->role;
  if (role == Role::kIdentity || role == Role::kMovement) return true;
  if (node.is(kDivide)) return operand == 0;
  if (node.is(kSelect)) return operand > 0;
  return node.is(kAdd) || node.is(kSubtract) || node.is(kNegate) || is_product(node);
}

// A product is linear in each operand, but not in an input that both of them depend on. This finds
// those, for up to 64 inputs at once.
void mark_powers(std::span<const Node* const> nodes, std::span<const Node* const> inputs,
                 NodeMap<Dependence>& on) {
  NodeMap<std::uint64_t> masks;
  for (std::size_t i = 0; i < inputs.size(); ++i) masks[*inputs[i]] = std::uint64_t{1} << i;
  std::uint64_t powers = 0;
  for (const Node* node : nodes) {
    if (node->is(kSize)) continue;
    for (const Node* operand : node->inputs) masks[*node] |= masks.get(*operand);
    if (is_product(*node)) powers |= masks.get(node->input(0)) & masks.get(node->input(1));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) on[*inputs[i]].is_nonlinear |= (powers >> i) & 1U;
}

bool has_pieces(const Node& node) {
  const bool truncates = node.is(kCast) && !is_floating(node.dtype());
  return truncates || node.is(kMax) || node.is(kMin) || site_of(node) < Site::kNowhere;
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
  std::vector<const Node*> linear = nodes_of(inputs);
  std::erase_if(linear,
                [&](const Node* n) { return !on.get(*n).exists || on.get(*n).is_nonlinear; });
  for (std::size_t first = 0; first < std::min(linear.size(), kMostPowerTests); first += 64) {
    mark_powers(nodes,
                std::span(linear).subspan(first, std::min<std::size_t>(64, linear.size() - first)),
                on);
  }
  return transformed(inputs, [&](const Value& input) { return on.get(node_of(input)); });
}

Treatment treatment(const Value& result, const std::vector<Value>& vectors) {
  NodeMap<bool> varies;
  for (const Value& vector : vectors) varies[node_of(vector)] = true;
  Treatment found = Treatment::kElementwise;
  for (const Node* node : ancestors(std::array{&node_of(result)})) {
    const auto is_varying = [&](const Node* input) { return varies.get(*input); };
    if (node->is(kSize) || std::ranges::none_of(node->inputs, is_varying)) continue;
    varies[*node] = true;
    const bool is_number = !node->type->is_tuple && is_floating(node->dtype());
    if (is_number && node->shape().is_static()) return Treatment::kReduced;
    const bool is_lookup = (node->is(kGather) || node->is(kSearch)) && !varies.get(node->input(0));
    const Role role = node->op->role;
    if (role != Role::kElementwise && role != Role::kIdentity && !is_lookup) {
      found = Treatment::kAsVectors;
    }
  }
  return found;
}

}  // namespace stitch::detail
