#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/graph/graph.h>

#include "graph/src/apply.h"
#include "graph/src/node_store.h"

namespace stitch {

using detail::apply_op;
using detail::CallSite;
using detail::with;

Graph::Graph() : store_(std::make_shared<detail::NodeStore>()) {}

Value Graph::placeholder(std::string_view name, const Shape& shape, DType dtype,
                         std::source_location where) {
  const CallSite site(where);
  const detail::Type type{dtype, detail::with_symbols(shape)};
  return apply_op(*this, detail::kPlaceholder, {}, with({.type = type})).named(name);
}

Variable Graph::variable(std::string_view name, const Array& initial, std::source_location where) {
  const CallSite site(where);
  return Variable(
      apply_op(*this, detail::kVariable, {}, with({.array = initial.owned()})).named(name));
}

Value Graph::constant(const Array& value, std::source_location where) {
  const CallSite site(where);
  return apply_op(*this, detail::kConstant, {}, with({.array = value.owned()}));
}

Value Graph::find(std::string_view name) const {
  const std::vector<const detail::Node*> nodes = store_->named(std::string(name));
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
    const detail::Node& node = store_->at(id);
    if (node.is(detail::kVariable)) found.emplace_back(value_of(node));
  }
  return found;
}

std::size_t Graph::node_count() const { return store_->size(); }

}  // namespace stitch
