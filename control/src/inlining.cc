#include "control/src/inlining.h"

#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"

namespace stitch::detail {

Value copy_node(const Node& node, const Graph& graph, std::span<const Value> operands,
                const std::string* base_scope) {
  const auto relative = [&](std::string_view path) {
    const bool is_below = base_scope != nullptr && path.starts_with(*base_scope);
    return is_below ? path.substr(base_scope->size()) : path;
  };
  Value made;
  {
    const BuildingAs building(ValueAccess::store(graph), node.where, node.is_internal,
                              node.scope != nullptr ? relative(*node.scope) : "");
    made = apply_op(graph, *node.op, operands, node.attributes);
  }
  // The copies that transforms make would only make names ambiguous.
  if (!InternalNodes::is_active()) {
    for (const std::string& name : node.store->names_of(node)) made.named(relative(name));
  }
  return made;
}

Values inline_body(const Subgraph& body, const Graph& graph, std::span<const Value> arguments) {
  Substitution copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    copies[node_of(body.parameters[i])] = arguments[i];
  }
  for (const Node* node : ancestors(nodes_of(body.results))) {
    if (!copies.contains(*node)) copies[*node] = copy_node(*node, graph, copies.operands(*node));
  }
  return transformed(body.results, [&](const Value& result) { return copies.of(node_of(result)); });
}

}  // namespace stitch::detail
