#include "control/src/inlining.h"

#include <optional>

#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/traversal.h"

namespace stitch::detail {
namespace {

class OpenScope {
 public:
  OpenScope(NodeStore& store, std::string_view name) : store_(store) { push_scope(store, name); }
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() { pop_scope(store_); }

 private:
  NodeStore& store_;
};

}  // namespace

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
  const UserCode own_line;
  const CallSite site(node.where);
  std::optional<InternalNodes> internal;
  if (node.is_internal) internal.emplace();
  std::optional<OpenScope> scope;
  const std::string_view path = node.scope != nullptr ? relative(*node.scope) : "";
  if (!path.empty()) scope.emplace(ValueAccess::store(target_), path.substr(0, path.size() - 1));
  return apply_op(target_, *node.op, operands, node.attributes);
}

Values inline_body(const Subgraph& body, const Graph& graph, std::span<const Value> arguments) {
  NodeMap<Value> copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    copies[node_of(body.parameters[i])] = arguments[i];
  }
  const NodeCopier copier(graph, nullptr);
  Values operands;
  for (const Node* node : ancestors(nodes_of(body.results))) {
    if (!copies.get(*node).empty()) continue;
    operands.clear();
    for (const Node* input : node->inputs) operands.push_back(copies[*input]);
    copies[*node] = copier.copy(*node, operands);
  }
  Values results;
  for (const Value& result : body.results) results.push_back(copies[node_of(result)]);
  return results;
}

}  // namespace stitch::detail
