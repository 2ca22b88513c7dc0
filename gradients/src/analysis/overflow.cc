#include <stitch/gradients/dependence.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <cmath>
#include <ranges>

#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Its product with an operand's derivative may overflow before a value itself does.
constexpr double kHeadroom = 1e18;

bool grows_exponentially(const Node& node) {
  return node.dtype() == DType::kFloat64 && node.op->elementwise.grows_exponentially;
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

  Substitution rebuilt;
  for (const Node* node : nodes) {
    if (is_argument.get(*node)) continue;
    if (rebuilt.affects(*node)) {
      rebuilt[*node] = apply_op(*node->op, rebuilt.operands(*node), node->attributes);
    }
    if (is_shrunk.get(*node) && grows_exponentially(*node) && !is_small_power(*node)) {
      // Written without `<` or `abs`, which `dependence` would take for an edge.
      const Value value = rebuilt.of(*node);
      const Value larger = value * kHeadroom;
      rebuilt[*node] =
          select(larger == HUGE_VAL || larger == -HUGE_VAL, stop_gradient(value), value);
    }
  }
  return rebuilt.of(node_of(result));
}

}  // namespace stitch::detail
