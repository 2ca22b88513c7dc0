#include <stitch/frontend/prune.h>

#include <unordered_map>

#include "executor/src/pinned/cache_settings.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

// A key may use the graph that it was made in, which the copy must then keep alive.
AttributesPtr attributes_for_copy(const Node& node) {
  if (node.attributes == nullptr) return nullptr;
  const auto* settings = dynamic_cast<const CacheSettings*>(node.attributes->extension.get());
  if (settings == nullptr || !settings->needs_graph) return node.attributes;
  return {std::make_shared<Value>(value_of(node)), node.attributes.get()};
}

class Pruner {
 public:
  PrunedGraph run(std::span<const Node* const> inputs, std::span<const Node* const> outputs) {
    for (const Node* input : inputs) add_input(*input);
    const auto is_needed = [&](const Node& node, std::size_t operand) {
      const bool only_names_operand = operand == 1 && node.is(kGate);
      return !copies_.get(node).is_input && !only_names_operand && !is_known_size(node);
    };
    for (const Node* node : ancestors(outputs, is_needed)) {
      if (!copies_.get(*node).is_input) visit(*node);
    }
    for (const Node* output : outputs) result_.outputs.push_back(value_of(*copies_[*output].node));
    return std::move(result_);
  }

 private:
  struct Copy {
    const Node* node = nullptr;
    bool is_input = false;
    /// Whether it depends on an input that a feed would bypass a cache with.
    bool is_overridden = false;
  };

  void add_input(const Node& source) {
    require_outside_bodies("prune", source);
    if (copies_.get(source).is_input) {
      reject<GraphError>("prune: {} is given twice; list each input once", describe(source));
    }
    const Node& input = append(source, kPlaceholder, {}, with({.type = *source.type}));
    copies_[source] = {&input, true, !source.is(kPlaceholder) && !source.is(kVariable)};
    result_.inputs.push_back(value_of(input));
    for (int axis = 0; axis < input.shape().rank(); ++axis) {
      axes_.try_emplace(dims_of(input.shape())[axis], &input, axis);
    }
  }

  void visit(const Node& node) {
    if (node.is(kPlaceholder)) {
      reject<GraphError>("prune: the outputs need {}; add it to the inputs", describe(node));
    }
    Copy& copy = copies_[node];
    if (is_known_size(node)) {
      copy.node = &copy_known_size(node);
      return;
    }
    std::vector<const Node*> operands;
    for (const Node* input : node.inputs) {
      operands.push_back(copies_.get(*input).node);
      copy.is_overridden |= copies_.get(*input).is_overridden;
    }
    const Node* stand_in = find_stand_in(node, operands);
    copy.node = stand_in != nullptr ? &append(node, kIdentity, std::array{stand_in}, nullptr)
                                    : &append(node, *node.op, operands, attributes_for_copy(node));
  }

  const Node& copy_known_size(const Node& size) const {
    const Dim dim = dim_read_by(size);
    if (!is_symbol(dim)) return append(size, kConstant, {}, with({.array = Array::scalar(dim)}));
    const auto [input, axis] = axes_.at(dim);
    return append(size, kSize, std::array{input}, with_ints({axis}));
  }

  // What a run that feeds the inputs would put in the place of `node`, or null.
  const Node* find_stand_in(const Node& node, std::span<const Node* const> operands) {
    const InternalNodes internal;
    if (node.is(kGate) && copies_.get(node.input(1)).is_input) {
      return &node_of(zero_like(value_of(*operands[0])));
    }
    const bool is_idle_gate = node.is(kGate) && operands[1] == nullptr;
    const bool is_bypassed = is_pin(node) && copies_.get(root_of(node)).is_overridden;
    return is_idle_gate || is_bypassed ? operands[0] : nullptr;
  }

  const Node& append(const Node& source, const Primitive& op, std::span<const Node* const> operands,
                     const AttributesPtr& attributes) const {
    NodeStore& store = ValueAccess::store(result_.graph);
    const Node& copy = append_from(
        {source.scope, source.is_internal, source.store->is_enclosed(source), source.where}, store,
        op, operands, attributes);
    for (const std::string& name : source.store->names_of(source)) store.add_name(copy, name);
    return copy;
  }

  // Its array need not be computed for it.
  [[nodiscard]] bool is_known_size(const Node& node) const {
    return node.is(kSize) && (!is_symbol(dim_read_by(node)) || axes_.contains(dim_read_by(node)));
  }

  PrunedGraph result_;
  NodeMap<Copy> copies_;
  /// An input and axis for each size that the inputs have.
  std::unordered_map<Dim, std::pair<const Node*, int>> axes_;
};

}  // namespace

PrunedGraph prune(const ValueList& inputs, const ValueList& outputs) {
  const CallSite site(outputs);
  const std::vector<const Node*> from = nodes_of(inputs.values());
  const std::vector<const Node*> to = nodes_of(outputs.values());
  if (to.empty()) reject<GraphError>("prune: give at least one output");
  for (const auto* nodes : {&from, &to}) {
    for (const Node* node : *nodes) require_same_graph("prune", *to[0], *node);
  }
  return Pruner().run(from, to);
}

}  // namespace stitch
