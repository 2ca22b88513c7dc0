#pragma once

#include <stitch/graph/graph.h>

#include <string>

namespace stitch {

/// `outputs` and all that they need, in Graphviz's DOT language. Scopes, and the bodies of loops
/// and branches, are boxes. Render it with `dot -Tsvg`.
[[nodiscard]] STITCH_API std::string to_dot(const ValueList& outputs);
/// Every node of the graph.
[[nodiscard]] STITCH_API std::string to_dot(const Graph& graph);

}  // namespace stitch
