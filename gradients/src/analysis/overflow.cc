#include <stitch/gradients/dependence.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <cmath>
#include <ranges>
#include <unordered_map>

#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Its product with an operand's derivative may overflow before a value itself does.
constexpr double kHeadroom = 1e18;

bool grows_exponentially(const Node& node) {
  const std::string_view name = node.op->name;
  return node.dtype() == DType::kFloat64 &&
         (name.starts_with("exp") || name == "cosh" || name == "sinh" || node.is(kPow));
}

/// Whether the op can turn a huge operand into a small result.
bool shrinks(const Node& node, std::size_t operand) {
  return node.is(kReciprocal) || node.is(kExp) || (node.is(kPow) && operand == 0) ||
         (node.is(kDivide) && operand == 1);
}

bool is_small_power(const Node& node) { return node.is(kPow) && node.input(1).is(kConstant); }

}  // namespace

Value with_quiet_overflow(const Value& result, const std::vector<Value>& arguments) {
  NodeMap<bool> is_argument;
  for (const Value& argument : arguments) is_argument[node_of(argument)] = true;
  const std::vector<const Node*> nodes =
      ancestors(std::array{&node_of(result)}, [&](const Node& user, std::size_t operand) {
        return !is_argument.get(user) && !user.input(operand).shape().is_scalar();
      });
  NodeMap<bool> is_shrunk;
  for (const Node* node : std::views::reverse(nodes)) {
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      is_shrunk[node->input(i)] |= is_shrunk.get(*node) || shrinks(*node, i);
    }
  }

  std::unordered_map<const Node*, Value> rebuilt;
  for (const Node* node : nodes) {
    if (is_argument.get(*node)) continue;
    std::vector<Value> operands = inputs_of(*node);
    bool is_new = false;
    for (Value& operand : operands) {
      const auto found = rebuilt.find(&node_of(operand));
      if (found == rebuilt.end()) continue;
      operand = found->second;
      is_new = true;
    }
    const Value value = is_new ? apply_op(*node->op, operands, node->attributes) : value_of(*node);
    if (is_shrunk.get(*node) && grows_exponentially(*node) && !is_small_power(*node)) {
      // Written without `<` or `abs`, which `dependence` would take for an edge.
      const Value larger = value * kHeadroom;
      rebuilt[node] =
          select(larger == HUGE_VAL || larger == -HUGE_VAL, stop_gradient(value), value);
    } else if (is_new) {
      rebuilt[node] = value;
    }
  }
  return rebuilt.contains(&node_of(result)) ? rebuilt.at(&node_of(result)) : result;
}

}  // namespace stitch::detail
