#pragma once

#include <stitch/graph/graph.h>

#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <vector>

#include "graph/src/type.h"

namespace stitch::detail {

class Primitive;

/// A closed function in a graph of its own: a loop's body, say. It never changes.
struct Subgraph {
  Graph graph;
  std::vector<Value> parameters;
  std::vector<Value> results;
};

/// What an op holds that is not data, such as a user's callback.
class Extension {
 public:
  virtual ~Extension() = default;
  /// A node that is not pure is never folded, merged or skipped.
  [[nodiscard]] virtual bool is_pure() const { return true; }
};

/// The settings of a node. Each primitive says which it uses.
struct Attributes {
  std::vector<std::int64_t> ints;
  std::string text;
  Array array;
  Type type;
  std::vector<std::shared_ptr<const Subgraph>> bodies;
  std::shared_ptr<const Extension> extension;
};
using AttributesPtr = std::shared_ptr<const Attributes>;

/// One application of a primitive. It never changes or moves, and its inputs have lower ids.
struct Node {
  const Primitive* op = nullptr;
  const Type* type = nullptr;
  std::span<const Node* const> inputs;
  AttributesPtr attributes;  ///< Null if the op has none.
  NodeStore* store = nullptr;
  const std::string* scope = nullptr;  ///< Such as "outer/inner/", or null.
  std::source_location where;
  std::uint32_t id = 0;
  /// Made inside a transform. No user holds it, so no run can feed it.
  bool is_internal = false;

  [[nodiscard]] bool is(const Primitive& primitive) const { return op == &primitive; }
  [[nodiscard]] const Node& input(std::size_t index) const { return *inputs[index]; }
  [[nodiscard]] const Shape& shape() const { return type->shape; }
  [[nodiscard]] DType dtype() const { return type->dtype; }
  [[nodiscard]] std::span<const std::int64_t> ints() const { return attributes->ints; }
};

struct ValueAccess {
  static const Node* node(const Value& value) { return value.node_.get(); }
  /// `node` belongs to the graph of `sibling`.
  static Value value(const Value& sibling, const Node& node) {
    Value value;
    value.node_ = Handle(std::shared_ptr<const Node>(sibling.node_.pointer(), &node));
    return value;
  }
  static Value value(const Node& node);
  static Graph graph(const Node& node);
  static NodeStore& store(const Graph& graph) { return *graph.store_.get(); }

  static bool is_number(const Operand& operand) { return operand.is_number_; }
  static const Value& value(const Operand& operand) { return operand.value_; }
  static double real(const Operand& operand) { return operand.real_; }
  static std::int64_t integer(const Operand& operand) { return operand.integer_; }
  static DType number_type(const Operand& operand) { return operand.number_type_; }
  static std::source_location where(const Operand& operand) { return operand.where_; }
};

/// Throws GraphError for an empty Value.
const Node& node_of(const Value& value);
inline Value value_of(const Node& node) { return ValueAccess::value(node); }
inline Value input_of(const Value& value, std::size_t index) {
  return ValueAccess::value(value, node_of(value).input(index));
}
std::vector<Value> inputs_of(const Node& node);
std::vector<const Node*> nodes_of(std::span<const Value> values);

/// The given name, or else the scope, op and id.
std::string name_of(const Node& node);
/// For messages: "'x' (float64[?], made at fit.cc:12)".
std::string describe(const Node& node);

}  // namespace stitch::detail
