#pragma once

#include "graph/src/primitive.h"

// For code that repeats a whole graph elsewhere.

namespace stitch::detail {

/// In the order of their making.
std::vector<const Node*> all_nodes(const Graph& graph);

/// How a node came to be made.
struct Origin {
  const std::string* scope = nullptr;  ///< As in Node.
  bool is_internal = false;
  bool is_enclosed = false;
  std::source_location where;
};

/// Makes a node through its shape rule, in a graph that has no open scope.
const Node& append_from(const Origin& origin, NodeStore& store, const Primitive& op,
                        std::span<const Node* const> inputs, const AttributesPtr& attributes);

}  // namespace stitch::detail
