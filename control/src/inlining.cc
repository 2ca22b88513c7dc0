#include "control/src/inlining.h"

#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"

namespace stitch::detail {

Value NodeCopier::copy(const Node& node, std::span<const Value> operands) const {
  Value made = copy_in_scope(node, operands);
  // The copies that transforms make would only make names ambiguous.
  if (!InternalNodes::is_active()) {
    for (const std::string& name : node.store->names_of(node)) made.named(relative(name));
  }
  return made;
}

std::string_view NodeCopier::relative(std::string_view path) const {
  return path.starts_with(base_scope_) ? path.substr(base_scope_.size()) : path;
}

Value NodeCopier::copy_in_scope(const Node& node, std::span<const Value> operands) const {
  const BuildingAs building(ValueAccess::store(target_), node.where, node.is_internal,
                            node.scope != nullptr ? relative(*node.scope) : "");
  return apply_op(target_, *node.op, operands, node.attributes);
}

Values inline_body(const Subgraph& body, const Graph& graph, std::span<const Value> arguments) {
  Substitution copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    copies[node_of(body.parameters[i])] = arguments[i];
  }
  const NodeCopier copier(graph, nullptr);
  for (const Node* node : ancestors(nodes_of(body.results))) {
    if (!copies.contains(*node)) copies[*node] = copier.copy(*node, copies.operands(*node));
  }
  Values results;
  for (const Value& result : body.results) results.push_back(copies[node_of(result)]);
  return results;
}

}  // namespace stitch::detail
