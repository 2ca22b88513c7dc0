#pragma once

#include <initializer_list>

#include "graph/src/build_context.h"
#include "graph/src/primitive.h"

// Making nodes, and the primitives that belong to graphs themselves.

namespace stitch::detail {

extern const Primitive kPlaceholder;  ///< Has `type`.
extern const Primitive kVariable;     ///< `array` is the initial value.
extern const Primitive kConstant;     ///< Has `array`.
extern const Primitive kParameter;    ///< Of a Subgraph. Has `type`.
extern const Primitive kElement;      ///< Result `ints[0]` of a tuple.

inline AttributesPtr with(Attributes attributes) {
  return std::make_shared<const Attributes>(std::move(attributes));
}
inline AttributesPtr with_ints(std::vector<std::int64_t> ints) {
  return with({.ints = std::move(ints)});
}

/// Makes a node in `store`, to which all `inputs` belong.
const Node& make_node(NodeStore& store, const Primitive& op, std::span<const Node* const> inputs,
                      const AttributesPtr& attributes = nullptr);

/// Makes a node in the graph of its operands, of which there is at least one.
Value apply_op(const Primitive& op, std::span<const Value> inputs,
               const AttributesPtr& attributes = nullptr);
inline Value apply_op(const Primitive& op, std::initializer_list<Value> inputs,
                      const AttributesPtr& attributes = nullptr) {
  return apply_op(op, std::span(inputs.begin(), inputs.size()), attributes);
}
/// As above, for an op that may have no operands.
Value apply_op(const Graph& graph, const Primitive& op, std::span<const Value> inputs,
               const AttributesPtr& attributes);

Value element(const Value& tuple, std::size_t index);
std::vector<Value> elements(const Value& tuple);

/// A scalar constant in the graph of `sibling`, shared by all who ask for it. Never hand it to
/// users.
Value literal(const Value& sibling, const Array& scalar);
/// As above, converted to `dtype`, by default that of `sibling`.
Value literal(const Value& sibling, double number, DType dtype);
inline Value literal(const Value& sibling, double number) {
  return literal(sibling, number, sibling.dtype());
}
inline Value index_literal(const Value& sibling, std::int64_t number) {
  return literal(sibling, Array::scalar(number));
}

/// The Value of an operand. Throws GraphError for a plain number, which belongs to no graph.
const Value& require_value(std::string_view call, const Operand& operand);
/// The Value of an operand, or its number as a constant of `dtype` in the graph of `sibling`.
/// Throws TypeError if `dtype` cannot hold the number.
Value value_or_literal(std::string_view call, const Operand& operand, const Value& sibling,
                       DType dtype);
/// Throws GraphError unless both belong to one graph.
void require_same_graph(std::string_view call, const Node& a, const Node& b);

}  // namespace stitch::detail
