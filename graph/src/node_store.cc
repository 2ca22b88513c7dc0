#include "graph/src/node_store.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <limits>

#include "graph/src/build_context.h"
#include "graph/src/primitive.h"
#include "graph/src/reject.h"
#include "graph/src/size_limits.h"

namespace stitch::detail {

const Node& NodeStore::append(const Primitive& op, std::span<const Node* const> inputs,
                              const AttributesPtr& attributes) {
  const Application application(op, inputs, attributes);
  Type type = op.infer(application);
  const bool has_bodies = attributes != nullptr && !attributes->bodies.empty();
  const Nested inner = has_bodies ? nested_in(application) : Nested();

  const std::scoped_lock lock(mutex_);
  if (nodes_.size() == std::numeric_limits<decltype(Node::id)>::max()) {
    throw GraphError("a graph holds fewer than 2^32 nodes; use a new Graph for each model");
  }
  if (has_bodies) {
    nested_ = {std::max(nested_.depth, inner.depth), nested_.bodies + inner.bodies,
               nested_.nodes + inner.nodes};
  }
  const Node** stored =
      std::pmr::polymorphic_allocator<const Node*>(&memory_).allocate(inputs.size());
  std::ranges::copy(inputs, stored);
  return nodes_.emplace_back(Node{.op = &op,
                                  .type = intern(std::move(type), inputs),
                                  .inputs = {stored, inputs.size()},
                                  .attributes = attributes,
                                  .store = this,
                                  .scope = current_scope(*this),
                                  .where = CallSite::current(),
                                  .id = static_cast<std::uint32_t>(nodes_.size()),
                                  .is_internal = InternalNodes::is_active()});
}

NodeStore::Nested NodeStore::nested_in(const Application& op) {
  Nested total;
  for (const auto& body : op.attributes().bodies) {
    const NodeStore& store = ValueAccess::store(body->graph);
    const std::scoped_lock lock(store.mutex_);
    total.depth = std::max(total.depth, store.nested_.depth + 1);
    total.bodies += store.nested_.bodies + 1;
    total.nodes += store.nested_.nodes + store.nodes_.size();
  }
  if (total.depth > kMaxBodyDepth) {
    op.fail(fmt::format(
        "loops and branches are nested deeper than the limit of {} levels; use select() or a loop",
        kMaxBodyDepth));
  }
  if (total.bodies > kMaxNestedBodies || total.nodes > kMaxNestedNodes) {
    op.fail(
        fmt::format("it holds more than the limit of {} bodies or {} nodes, where a shared body "
                    "counts at each use; use a loop for what repeats",
                    kMaxNestedBodies, kMaxNestedNodes));
  }
  return total;
}

const Type* NodeStore::intern(Type type, std::span<const Node* const> inputs) {
  if (!inputs.empty() && identical(*inputs.front()->type, type)) return inputs.front()->type;
  return &*types_.insert(std::move(type)).first;
}

const std::string* NodeStore::intern(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  return &*strings_.insert(text).first;
}

std::size_t NodeStore::size() const {
  const std::scoped_lock lock(mutex_);
  return nodes_.size();
}

const Node& NodeStore::at(std::size_t id) const {
  const std::scoped_lock lock(mutex_);
  return nodes_.at(id);
}

void NodeStore::add_name(const Node& node, const std::string& full_name) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string>& names = names_[&node];
  // Either list may be long, so both are searched in step, until the shorter one ends.
  auto namesake = names.empty() ? named_.end() : named_.find(full_name);
  for (const std::string& name : names) {
    if (namesake == named_.end() || namesake->first != full_name) break;
    if (name == full_name || (namesake++)->second == &node) return;
  }
  names.push_back(full_name);
  named_.emplace(full_name, &node);
}

std::vector<std::string> NodeStore::names_of(const Node& node) const {
  const std::scoped_lock lock(mutex_);
  const auto found = names_.find(&node);
  return found == names_.end() ? std::vector<std::string>() : found->second;
}

std::vector<const Node*> NodeStore::named(const std::string& full_name) const {
  const std::scoped_lock lock(mutex_);
  std::vector<const Node*> nodes;
  for (auto [entry, end] = named_.equal_range(full_name); entry != end; ++entry) {
    nodes.push_back(entry->second);
  }
  const auto is_hidden = [&](const Node* node) { return enclosed_.contains(node); };
  if (!std::ranges::all_of(nodes, is_hidden)) std::erase_if(nodes, is_hidden);
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

void NodeStore::enclose(std::span<const Node* const> nodes) {
  const std::scoped_lock lock(mutex_);
  enclosed_.insert(nodes.begin(), nodes.end());
}

bool NodeStore::is_enclosed(const Node& node) const {
  const std::scoped_lock lock(mutex_);
  return enclosed_.contains(&node);
}

Dim NodeStore::symbol_for(const Node& size) {
  const std::scoped_lock lock(mutex_);
  Dim& symbol = symbols_[&size];
  if (!is_symbol(symbol)) symbol = new_symbol();
  return symbol;
}

const Node* NodeStore::find_literal(DType dtype, std::uint64_t bits) const {
  const std::scoped_lock lock(mutex_);
  const auto& literals = literals_[static_cast<std::size_t>(dtype)];
  const auto found = literals.find(bits);
  return found == literals.end() ? nullptr : found->second;
}

void NodeStore::add_literal(std::uint64_t bits, const Node& constant) {
  const std::scoped_lock lock(mutex_);
  literals_[static_cast<std::size_t>(constant.dtype())].emplace(bits, &constant);
}

const Node* NodeStore::find_jacobian(const std::vector<const Node*>& sources) const {
  const std::scoped_lock lock(mutex_);
  const auto found = jacobians_.find(sources);
  return found == jacobians_.end() ? nullptr : found->second;
}

const Node& NodeStore::add_jacobian(const std::vector<const Node*>& sources, const Node& matrix) {
  const std::scoped_lock lock(mutex_);
  return *jacobians_.emplace(sources, &matrix).first->second;
}

void require_outside_bodies(std::string_view call, const Node& node) {
  if (!node.store->is_enclosed(node)) return;
  reject<GraphError>(
      "{}: {} was made inside a branch, loop or function, where it cannot be reached; make it "
      "before that call, or use a result of the call",
      call, describe(node));
}

}  // namespace stitch::detail
