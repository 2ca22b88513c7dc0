#include "graph/src/traversal.h"

namespace stitch::detail {

void sort_by_id(std::vector<const Node*>& nodes) {
  // The ids stand beside the pointers so that sorting a huge graph stays in the CPU's caches.
  std::vector<std::pair<std::uint32_t, const Node*>> keyed(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) keyed[i] = {nodes[i]->id, nodes[i]};
  std::ranges::stable_sort(keyed, {}, [](const auto& entry) { return entry.first; });
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = keyed[i].second;
}

std::vector<const Node*> ancestors(std::span<const Node* const> roots) {
  return ancestors(roots, [](const Node&, std::size_t) { return true; });
}

}  // namespace stitch::detail
