#include "graph/src/rebuilding.h"

#include <optional>

#include "graph/src/build_context.h"
#include "graph/src/node_store.h"

namespace stitch::detail {
namespace {

class WholeScope {
 public:
  WholeScope(NodeStore& store, std::string_view prefix) : store_(store) {
    if (prefix.ends_with('/')) prefix.remove_suffix(1);
    push_scope(store, prefix);
  }
  WholeScope(const WholeScope&) = delete;
  WholeScope& operator=(const WholeScope&) = delete;
  ~WholeScope() { pop_scope(store_); }

 private:
  NodeStore& store_;
};

}  // namespace

std::vector<const Node*> all_nodes(const Graph& graph) {
  const NodeStore& store = ValueAccess::store(graph);
  std::vector<const Node*> nodes(store.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) nodes[id] = &store.at(id);
  return nodes;
}

const Node& append_from(const Origin& origin, NodeStore& store, const Primitive& op,
                        std::span<const Node* const> inputs, const AttributesPtr& attributes) {
  const UserCode own_line;
  const CallSite site(origin.where);
  std::optional<InternalNodes> internal;
  if (origin.is_internal) internal.emplace();
  std::optional<WholeScope> scope;
  if (origin.scope != nullptr) scope.emplace(store, *origin.scope);
  const Node& node = store.append(op, inputs, attributes);
  if (origin.is_enclosed) store.enclose(std::array{&node});
  return node;
}

}  // namespace stitch::detail
