#include "graph/src/apply.h"

#include <cmath>

#include "graph/src/arrays/array_access.h"
#include "graph/src/node_store.h"
#include "graph/src/reject.h"

namespace stitch::detail {
namespace {

Type declared_type(const Application& op) {
  op.require_inputs(0);
  const Type& type = op.attributes().type;
  return {type.dtype, with_symbols(type.shape)};
}

Type array_type(const Application& op) {
  op.require_inputs(0);
  const Array& array = op.attributes().array;
  return {array.dtype(), array.shape()};
}

Type element_type(const Application& op) {
  op.require_inputs(1);
  const std::vector<Type>& types = op.input(0).type->elements;
  const auto index = static_cast<std::size_t>(op.integer(0));
  if (index >= types.size()) op.fail("there is no such result");
  return types[index];
}

}  // namespace

const Primitive kPlaceholder({.name = "placeholder", .role = Role::kLeaf, .infer = declared_type});
const Primitive kParameter({.name = "parameter", .role = Role::kLeaf, .infer = declared_type});
const Primitive kVariable({.name = "variable", .role = Role::kLeaf, .infer = array_type});
const Primitive kConstant({
    .name = "constant",
    .role = Role::kLeaf,
    .infer = array_type,
    .evaluate = [](const Evaluation& op) { return op.node.attributes->array; },
});
// Evaluators and transforms handle tuples themselves, so it needs no other rule.
const Primitive kElement({.name = "element", .infer = element_type});

const Node& make_node(NodeStore& store, const Primitive& op, std::span<const Node* const> inputs,
                      const AttributesPtr& attributes) {
  Interceptor* interceptor = store.interceptor();
  return interceptor != nullptr ? interceptor->make(op, inputs, attributes)
                                : store.append(op, inputs, attributes);
}

Value apply_op(const Primitive& op, std::span<const Value> inputs,
               const AttributesPtr& attributes) {
  std::array<const Node*, 4> few{};
  std::vector<const Node*> many(inputs.size() > few.size() ? inputs.size() : 0);
  const std::span<const Node*> nodes(many.empty() ? few.data() : many.data(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    nodes[i] = &node_of(inputs[i]);
    require_same_graph(op.name, *nodes[0], *nodes[i]);
  }
  return ValueAccess::value(inputs[0], make_node(*nodes[0]->store, op, nodes, attributes));
}

Value apply_op(const Graph& graph, const Primitive& op, std::span<const Value> inputs,
               const AttributesPtr& attributes) {
  if (inputs.empty()) return value_of(make_node(ValueAccess::store(graph), op, {}, attributes));
  if (inputs[0].graph() != graph) {
    reject<GraphError>("{}: {} belongs to another graph", op.name, describe(node_of(inputs[0])));
  }
  return apply_op(op, inputs, attributes);
}

Value element(const Value& tuple, std::size_t index) {
  return apply_op(kElement, {tuple}, with_ints({static_cast<std::int64_t>(index)}));
}

std::vector<Value> elements(const Value& tuple) {
  std::vector<Value> values(node_of(tuple).type->elements.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(tuple, i);
  return values;
}

Value literal(const Value& sibling, const Array& scalar) {
  NodeStore& store = *node_of(sibling).store;
  std::uint64_t bits = 0;
  std::memcpy(&bits, scalar.data(), scalar.byte_count());
  const Node* constant = store.find_literal(scalar.dtype(), bits);
  if (constant == nullptr) {
    constant = &make_node(store, kConstant, {}, with({.array = scalar}));
    store.add_literal(bits, *constant);
  }
  return ValueAccess::value(sibling, *constant);
}

Value literal(const Value& sibling, double number, DType dtype) {
  return literal(
      sibling, dispatch(dtype, [&]<class T>(T) { return Array::scalar(static_cast<T>(number)); }));
}

const Value& require_value(std::string_view call, const Operand& operand) {
  if (ValueAccess::is_number(operand)) {
    reject<GraphError>("{}: the plain number {} belongs to no graph; use graph.constant()", call,
                       ValueAccess::real(operand));
  }
  node_of(ValueAccess::value(operand));
  return ValueAccess::value(operand);
}

Value value_or_literal(std::string_view call, const Operand& operand, const Value& sibling,
                       DType dtype) {
  if (!ValueAccess::is_number(operand)) return ValueAccess::value(operand);
  const double number = ValueAccess::real(operand);
  const DType given = ValueAccess::number_type(operand);
  if (dtype == DType::kInt64 && given != DType::kFloat64) {
    return index_literal(sibling, ValueAccess::integer(operand));
  }
  const bool is_whole = std::abs(number) < 0x1p63 && std::trunc(number) == number;
  if ((dtype == DType::kInt64 && !is_whole) || (dtype == DType::kBool && given != dtype)) {
    reject<TypeError>("{}: the number {} is not of type {}; convert with cast()", call, number,
                      to_string(dtype));
  }
  return literal(sibling, number, dtype);
}

void require_same_graph(std::string_view call, const Node& a, const Node& b) {
  if (a.store == b.store) return;
  reject<GraphError>("{}: {} and {} belong to two graphs; make both in one Graph", call,
                     describe(a), describe(b));
}

}  // namespace stitch::detail
