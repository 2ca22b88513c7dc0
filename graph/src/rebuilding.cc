#include "graph/src/rebuilding.h"

#include <algorithm>
#include <cstring>

#include "graph/src/node_store.h"
#include "graph/src/traversal.h"

namespace stitch::detail {

std::vector<const Node*> ancestors_since(const Values& arguments, const Values& results) {
  const std::uint32_t first =
      std::ranges::min(nodes_of(without_holes(arguments)), {}, &Node::id)->id;
  return ancestors(nodes_of(without_holes(results)), [&](const Node& node, std::size_t operand) {
    return node.input(operand).id >= first;
  });
}

bool have_same_settings(const AttributesPtr& a, const AttributesPtr& b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr) return false;
  const Array& x = a->array;
  const Array& y = b->array;
  return a->ints == b->ints && a->text == b->text && a->bodies == b->bodies &&
         a->extension == b->extension && identical(a->type, b->type) && x.dtype() == y.dtype() &&
         x.shape() == y.shape() &&
         (x.data() == y.data() || std::memcmp(x.data(), y.data(), x.byte_count()) == 0);
}

bool Substitution::affects(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](const Node* input) { return contains(*input); });
}

Value Substitution::of(const Node& node) const {
  return contains(node) ? values_.get(node) : value_of(node);
}

std::vector<Value> Substitution::operands(const Node& node) const {
  return transformed(node.inputs, [&](const Node* input) { return of(*input); });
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
