#pragma once

#include "control/src/lists.h"

namespace stitch::detail {

/// Copies nodes into another graph with their lines, names and scopes. What lies below `base_scope`
/// moves below the scope that is open in that graph.
class NodeCopier {
 public:
  NodeCopier(const Graph& target, const std::string* base_scope)
      : target_(target), base_scope_(base_scope != nullptr ? *base_scope : "") {}

  [[nodiscard]] Value copy(const Node& node, std::span<const Value> operands) const;

 private:
  [[nodiscard]] std::string_view relative(std::string_view path) const;
  [[nodiscard]] Value copy_in_scope(const Node& node, std::span<const Value> operands) const;

  Graph target_;
  std::string base_scope_;
};

/// Repeats the nodes of `body` in `graph`, with one argument per parameter. Gives its results.
Values inline_body(const Subgraph& body, const Graph& graph, std::span<const Value> arguments);

}  // namespace stitch::detail
