#pragma once

#include <stitch/graph/graph.h>

#include <string_view>

namespace stitch {

/// While it lives, new nodes of `graph` belong to a scope, and their names start with "name/".
///
/// Scopes nest. They belong to the thread that opened them.
class STITCH_API Scope {
 public:
  Scope(const Graph& graph, std::string_view name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Graph graph_;
};

}  // namespace stitch
