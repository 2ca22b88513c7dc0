#include "graph/src/held_by_graph.h"

#include "graph/src/node_store.h"

namespace stitch::detail {
namespace {

thread_local HeldByGraph* innermost = nullptr;

template <class T>
std::shared_ptr<T> shared_in(NodeStore& store, const std::shared_ptr<T>& pointer) {
  if (HeldByGraph::claims_copy(store)) return {std::shared_ptr<T>(), pointer.get()};
  if (pointer.use_count() > 0) return pointer;
  return {store.weak_from_this().lock(), pointer.get()};
}

}  // namespace

HeldByGraph::HeldByGraph(const NodeStore& store)
    : store_(store), outer_(std::exchange(innermost, this)) {}
HeldByGraph::~HeldByGraph() { innermost = outer_; }

bool HeldByGraph::claims_copy(const NodeStore& store) {
  if (innermost == nullptr || &innermost->store_ != &store) return false;
  innermost->is_used_ = true;
  return true;
}

std::shared_ptr<const Node> share(const std::shared_ptr<const Node>& node) noexcept {
  return node == nullptr ? nullptr : shared_in(*node->store, node);
}

std::shared_ptr<NodeStore> share(const std::shared_ptr<NodeStore>& store) noexcept {
  return store == nullptr ? nullptr : shared_in(*store, store);
}

}  // namespace stitch::detail
