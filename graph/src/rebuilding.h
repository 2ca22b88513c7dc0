#pragma once

#include <optional>

#include "graph/src/build_context.h"
#include "graph/src/lists.h"
#include "graph/src/node_map.h"
#include "graph/src/primitive.h"

// For code that repeats a graph, or a part of one.

namespace stitch::detail {

/// In the order of their making.
std::vector<const Node*> all_nodes(const Graph& graph);

/// `results` and their ancestors, each after its inputs, without those too old to depend on any of
/// `arguments`. Both lists may have holes.
std::vector<const Node*> ancestors_since(const Values& arguments, const Values& results);

/// Whether two nodes of one op and the same operands would be the same. Either may be null.
bool have_same_settings(const AttributesPtr& a, const AttributesPtr& b);

/// The size that a node of the op `size` reads.
inline Dim dim_read_by(const Node& size) { return dims_of(size.input(0).shape())[size.ints()[0]]; }

/// What takes the place of some nodes of a graph, while those that depend on them are made again.
class Substitution {
 public:
  Value& operator[](const Node& node) { return values_[node]; }
  [[nodiscard]] bool contains(const Node& node) const { return !values_.get(node).empty(); }
  /// Whether it contains an operand of `node`.
  [[nodiscard]] bool affects(const Node& node) const;
  /// These give the nodes themselves where nothing takes their place.
  [[nodiscard]] Value of(const Node& node) const;
  [[nodiscard]] std::vector<Value> operands(const Node& node) const;

 private:
  NodeMap<Value> values_;
};

/// While it lives, new nodes of `store` have that line and mark, and lie below `scope`, which is
/// empty or ends in a slash.
class BuildingAs {
 public:
  BuildingAs(NodeStore& store, std::source_location where, bool is_internal,
             std::string_view scope);
  ~BuildingAs();

 private:
  UserCode own_line_;
  CallSite site_;
  std::optional<InternalNodes> internal_;
  NodeStore* scoped_;
};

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
