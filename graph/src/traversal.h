#pragma once

#include <algorithm>
#include <utility>

#include "graph/src/node_map.h"

namespace stitch::detail {

/// Sorts nodes so that each comes after its inputs.
void sort_by_id(std::vector<const Node*>& nodes);

/// `roots` and what they depend on through the edges for which follow(node, operand) holds, each
/// after its inputs. It does not recurse, so any depth is safe.
template <class Follow>
std::vector<const Node*> ancestors(std::span<const Node* const> roots, Follow follow) {
  NodeMap<bool> is_seen;
  std::vector<const Node*> found;
  const auto visit = [&](const Node* node) {
    if (!std::exchange(is_seen[*node], true)) found.push_back(node);
  };
  for (const Node* root : roots) visit(root);
  for (std::size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert)
    const Node& node = *found[next];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (follow(node, i)) visit(node.inputs[i]);
    }
  }
  sort_by_id(found);
  return found;
}

std::vector<const Node*> ancestors(std::span<const Node* const> roots);

}  // namespace stitch::detail
