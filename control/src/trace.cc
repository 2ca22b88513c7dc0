#include "control/src/trace.h"

#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

Trace::Trace(const Graph& where, std::span<const Type> parameter_types)
    : graph(where), first_id(where.node_count()), scope(current_scope(ValueAccess::store(where))) {
  for (const Type& type : parameter_types) {
    parameters.push_back(apply_op(graph, kParameter, {}, with({.type = type})));
  }
}

bool Trace::is_outside(const Node& node) const {
  // Sessions keep pinned values, and a body has no session of its own.
  const Node& maker = node.is(kElement) ? node.input(0) : node;
  return maker.id < first_id || maker.is(kVariable) || maker.is(kPlaceholder) || is_pin(maker);
}

std::vector<const Node*> Trace::reached() const {
  return ancestors(nodes_of(results), [&](const Node& node, std::size_t operand) {
    return !is_outside(node) && (operand == 0 || !node.is(kGate));
  });
}

std::vector<const Node*> Trace::assignments() const {
  std::vector<const Node*> nodes = reached();
  std::erase_if(nodes, [&](const Node* node) { return !node->is(kAssign) || is_outside(*node); });
  return nodes;
}

void throw_empty_function(std::string_view call) {
  reject<GraphError>("{}: a function is empty; give one", call);
}

void require_in_graph(std::string_view call, std::span<const Value> values, const Graph& graph) {
  for (const Value& value : values) {
    if (value.graph() == graph) continue;
    reject<GraphError>("{}: {} belongs to another graph; make all in one Graph", call,
                       describe(node_of(value)));
  }
}

void require_no_assignment(std::string_view call, const Trace& trace, std::string_view advice) {
  const std::vector<const Node*> assignments = trace.assignments();
  if (assignments.empty()) return;
  reject<GraphError>("{}: its body cannot assign to {}; {}", call,
                     describe(assignments[0]->input(1)), advice);
}

}  // namespace stitch::detail
