#pragma once

#include "graph/src/lists.h"

namespace stitch::detail {

/// Copies a node into `graph` with its line, names and scope. What lies below `base_scope` moves
/// below the scope that is open in that graph.
Value copy_node(const Node& node, const Graph& graph, std::span<const Value> operands,
                const std::string* base_scope = nullptr);

/// Repeats the nodes of `body` in `graph`, with one argument per parameter. Gives its results.
Values inline_body(const Subgraph& body, const Graph& graph, std::span<const Value> arguments);

}  // namespace stitch::detail
