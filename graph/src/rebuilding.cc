#include "graph/src/rebuilding.h"

#include <algorithm>

#include "graph/src/node_store.h"

namespace stitch::detail {

bool Substitution::affects(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](const Node* input) { return contains(*input); });
}

Value Substitution::of(const Node& node) const {
  return contains(node) ? values_.get(node) : value_of(node);
}

std::vector<Value> Substitution::operands(const Node& node) const {
  std::vector<Value> values(node.inputs.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = of(node.input(i));
  return values;
}

BuildingAs::BuildingAs(NodeStore& store, std::source_location where, bool is_internal,
                       std::string_view scope)
    : site_(where), scoped_(scope.empty() ? nullptr : &store) {
  if (is_internal) internal_.emplace();
  if (scoped_ != nullptr) push_scope(store, scope.substr(0, scope.size() - scope.ends_with('/')));
}

BuildingAs::~BuildingAs() {
  if (scoped_ != nullptr) pop_scope(*scoped_);
}

std::vector<const Node*> all_nodes(const Graph& graph) {
  const NodeStore& store = ValueAccess::store(graph);
  std::vector<const Node*> nodes(store.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) nodes[id] = &store.at(id);
  return nodes;
}

const Node& append_from(const Origin& origin, NodeStore& store, const Primitive& op,
                        std::span<const Node* const> inputs, const AttributesPtr& attributes) {
  const BuildingAs building(store, origin.where, origin.is_internal,
                            origin.scope != nullptr ? std::string_view(*origin.scope) : "");
  const Node& node = store.append(op, inputs, attributes);
  if (origin.is_enclosed) store.enclose(std::array{&node});
  return node;
}

}  // namespace stitch::detail
