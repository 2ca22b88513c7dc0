#pragma once

#include <string_view>

#include "graph/src/build_context.h"
#include "graph/src/lists.h"

// A body is first built in the caller's own graph, where it can use any value, and then copied out.

namespace stitch::detail {

/// Owns the nodes that are made in `graph` from its construction on.
struct Trace {
  Trace(const Graph& where, std::span<const Type> parameter_types);

  /// Whether a node that the results need gets its value before the body runs.
  [[nodiscard]] bool is_outside(const Node& node) const;
  /// The nodes of the body, and those outside that they read, each after its operands.
  [[nodiscard]] std::vector<const Node*> reached() const;
  /// The assignments in the body, in the order of their making.
  [[nodiscard]] std::vector<const Node*> assignments() const;

  Graph graph;
  std::size_t first_id;
  const std::string* scope;
  Values parameters;
  Values results;
};

[[noreturn]] void throw_empty_function(std::string_view call);

template <class Function, class... Arguments>
auto call_user(std::string_view call, const Function& function, const Arguments&... arguments) {
  if (!function) throw_empty_function(call);
  const UserCode user;
  return function(arguments...);
}

/// Throws GraphError unless all `values` belong to `graph`.
void require_in_graph(std::string_view call, std::span<const Value> values, const Graph& graph);
/// Throws GraphError, which ends with `advice`, if the trace assigns.
void require_no_assignment(std::string_view call, const Trace& trace, std::string_view advice);

}  // namespace stitch::detail
