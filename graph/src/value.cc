#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "graph/src/apply.h"
#include "graph/src/node_store.h"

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
    throw GraphError("an empty Value was used; give it the result of an op first" +
                     CallSite::suffix());
  }
  return *ValueAccess::node(value);
}

std::vector<Value> inputs_of(const Node& node) {
  std::vector<Value> values(node.inputs.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_of(node.input(i));
  return values;
}

std::vector<const Node*> nodes_of(std::span<const Value> values) {
  std::vector<const Node*> nodes(values.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = &node_of(values[i]);
  return nodes;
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

Graph Value::graph() const { return detail::ValueAccess::graph(detail::node_of(*this)); }
DType Value::dtype() const { return detail::node_of(*this).dtype(); }
const Shape& Value::shape() const { return detail::node_of(*this).shape(); }
std::string Value::name() const { return detail::name_of(detail::node_of(*this)); }

Value Value::named(std::string_view name) const {
  const detail::Node& node = detail::node_of(*this);
  const std::string* scope = detail::current_scope(*node.store);
  if (!name.empty())
    node.store->add_name(node, (scope != nullptr ? *scope : "") + std::string(name));
  return *this;
}

Variable::Variable(const Value& value) : Value(value) {
  if (!detail::node_of(value).is(detail::kVariable)) {
    throw GraphError(fmt::format("Variable: {} was not made by Graph::variable",
                                 detail::describe(detail::node_of(value))));
  }
}

}  // namespace stitch
