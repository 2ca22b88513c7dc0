#include <stitch/frontend/scope.h>

#include "graph/src/build_context.h"

namespace stitch {

Scope::Scope(const Graph& graph, std::string_view name) : graph_(graph) {
  detail::push_scope(detail::ValueAccess::store(graph_), name);
}

Scope::~Scope() { detail::pop_scope(detail::ValueAccess::store(graph_)); }

}  // namespace stitch
