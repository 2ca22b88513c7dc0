#pragma once

#include <stitch/graph/array.h>
#include <stitch/graph/value.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace stitch {

/// A node, given by handle or by name.
struct NodeRef {
  NodeRef(Value node) : value(std::move(node)) {}
  NodeRef(const char* node_name) : name(node_name) {}
  NodeRef(std::string node_name) : name(std::move(node_name)) {}
  Value value;
  std::string name;
};

/// A list of nodes: braces, or a vector of Values, Variables or names.
struct NodeRefs {
  NodeRefs() = default;
  NodeRefs(std::initializer_list<NodeRef> nodes) : list(nodes) {}
  template <std::convertible_to<NodeRef> T>
  NodeRefs(const std::vector<T>& nodes) : list(nodes.begin(), nodes.end()) {}
  std::vector<NodeRef> list;
};

/// A value for any node, for one run.
///
/// It overrides the node: what only that node needed is not run, and derivatives do not flow
/// through it. The array has the node's shape and type; a plain number also feeds a scalar of
/// another type that can hold it.
struct Feed {
  Feed(NodeRef target, Array array) : node(std::move(target)), value(std::move(array)) {}
  NodeRef node;
  Array value;
  bool is_reuse = false;
};

/// A feed that says "this is the node's current value, do not compute it". Derivatives flow
/// through.
inline Feed reuse(NodeRef node, Array value) {
  Feed feed(std::move(node), std::move(value));
  feed.is_reuse = true;
  return feed;
}

}  // namespace stitch
