#include <stitch/gradients/separation.h>

#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

Value substituted(const Value& value, const std::vector<Value>& from,
                  const std::vector<Value>& to) {
  Substitution rebuilt;
  for (std::size_t i = 0; i < from.size(); ++i) rebuilt[node_of(from[i])] = to[i];
  for (const Node* node : ancestors_since(from, {value})) {
    if (rebuilt.contains(*node) || !rebuilt.affects(*node)) continue;
    rebuilt[*node] = apply_op(*node->op, rebuilt.operands(*node), node->attributes);
  }
  return rebuilt.of(node_of(value));
}

std::vector<Value> leaves_of(const Value& value) {
  std::vector<Value> leaves;
  for (const Node* node : ancestors(std::array{&node_of(value)})) {
    if (node->is(kPlaceholder) || node->is(kVariable)) leaves.push_back(value_of(*node));
  }
  return leaves;
}

bool is_opaque(const Value& value, const std::vector<Value>& inputs) {
  NodeMap<bool> varies;
  for (const Value& input : inputs) varies[node_of(input)] = true;
  for (const Node* node : ancestors_since(inputs, {value})) {
    for (const Node* input : node->inputs) varies[*node] |= varies.get(*input);
    if (varies.get(*node) && node->type->is_tuple) return true;
  }
  return false;
}

}  // namespace stitch::detail
