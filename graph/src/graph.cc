#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/graph/graph.h>

#include "graph/src/apply.h"
#include "graph/src/lists.h"
#include "graph/src/node_store.h"
#include "graph/src/reject.h"

// The handles that users hold: Graph, Value and Variable.

namespace stitch {
namespace detail {

Value ValueAccess::value(const Node& node) {
  Value value;
  value.node_ = Handle(std::shared_ptr<const Node>(node.store->shared_from_this(), &node));
  return value;
}

Graph ValueAccess::graph(const Node& node) { return Graph(node.store->shared_from_this()); }

const Node& node_of(const Value& value) {
  if (value.empty()) {
    reject<GraphError>("an empty Value was used; give it the result of an op first");
  }
  return *ValueAccess::node(value);
}

std::vector<Value> inputs_of(const Node& node) {
  return transformed(node.inputs, [](const Node* input) { return value_of(*input); });
}

std::vector<const Node*> nodes_of(std::span<const Value> values) {
  return transformed(values, [](const Value& value) { return &node_of(value); });
}

std::string name_of(const Node& node) {
  const std::vector<std::string> names = node.store->names_of(node);
  if (!names.empty()) return names.front();
  return fmt::format("{}{}#{}", node.scope != nullptr ? *node.scope : "", node.op->name, node.id);
}

std::string describe(const Node& node) {
  const std::string origin = node.where.line() == 0 ? "" : ", made at " + describe(node.where);
  return fmt::format("'{}' ({}{})", name_of(node), describe(*node.type), origin);
}

}  // namespace detail

using namespace detail;

Graph Value::graph() const { return ValueAccess::graph(node_of(*this)); }
DType Value::dtype() const { return node_of(*this).dtype(); }
const Shape& Value::shape() const { return node_of(*this).shape(); }
std::string Value::name() const { return name_of(node_of(*this)); }

Value Value::named(std::string_view name) const {
  const Node& node = node_of(*this);
  const std::string* scope = current_scope(*node.store);
  if (!name.empty())
    node.store->add_name(node, (scope != nullptr ? *scope : "") + std::string(name));
  return *this;
}

Variable::Variable(const Value& value) : Value(value) {
  if (!node_of(value).is(kVariable)) {
    throw GraphError(
        fmt::format("Variable: {} was not made by Graph::variable", describe(node_of(value))));
  }
}

Graph::Graph() : store_(std::make_shared<NodeStore>()) {}

Value Graph::placeholder(std::string_view name, const Shape& shape, DType dtype,
                         std::source_location where) {
  const CallSite site(where);
  const Type type{dtype, with_symbols(shape)};
  return apply_op(*this, kPlaceholder, {}, with({.type = type})).named(name);
}

Variable Graph::variable(std::string_view name, const Array& initial, std::source_location where) {
  const CallSite site(where);
  return Variable(apply_op(*this, kVariable, {}, with({.array = initial.owned()})).named(name));
}

Value Graph::constant(const Array& value, std::source_location where) {
  const CallSite site(where);
  return apply_op(*this, kConstant, {}, with({.array = value.owned()}));
}

Value Graph::find(std::string_view name) const {
  const std::vector<const Node*> nodes = store_->named(std::string(name));
  if (nodes.empty()) {
    throw GraphError(fmt::format(
        "no node is named '{}'; give the name with its scopes, or name a node with named()", name));
  }
  if (nodes.size() > 1) {
    throw GraphError(
        fmt::format("the name '{}' is ambiguous: {} and {}; tell them apart with a Scope", name,
                    describe(*nodes[0]), describe(*nodes[1])));
  }
  return value_of(*nodes.front());
}

std::vector<Variable> Graph::variables() const {
  std::vector<Variable> found;
  for (std::size_t id = 0, count = store_->size(); id < count; ++id) {
    const Node& node = store_->at(id);
    if (node.is(kVariable)) found.emplace_back(value_of(node));
  }
  return found;
}

std::size_t Graph::node_count() const { return store_->size(); }

}  // namespace stitch
