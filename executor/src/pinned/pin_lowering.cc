#include "executor/src/pinned/pin_lowering.h"

#include "executor/src/pinned/pinned_values.h"
#include "graph/src/traversal.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

struct Lookup final : Extension {
  Lookup(PinnedValues& session_values, PinQuery pin_query)
      : pinned(session_values), query(std::move(pin_query)) {}
  [[nodiscard]] bool is_pure() const override { return false; }

  PinnedValues& pinned;
  PinQuery query;
};

const Lookup& lookup_of(const Attributes& attributes) {
  return static_cast<const Lookup&>(*attributes.extension);
}

// A pinned value keeps its old sizes when the leaves get new ones, so its symbols are its own.
Type infer_lookup(const Application& op) {
  if (dynamic_cast<const Lookup*>(op.attributes().extension.get()) == nullptr) {
    op.fail("only a session makes this op");
  }
  Type tuple{.is_tuple = true};
  for (const Node* value : lookup_of(op.attributes()).query.values) {
    std::vector<Dim> dims = copy_dims(value->shape());
    for (Dim& dim : dims) dim = is_symbol(dim) ? new_symbol() : dim;
    tuple.elements.push_back({value->dtype(), shape_of(dims)});
  }
  return tuple;
}

std::vector<Array> evaluate_lookup(const Evaluation& op) {
  const Lookup& lookup = lookup_of(*op.node.attributes);
  return lookup.pinned.look_up(lookup.query, op.inputs, op.runtime);
}

const Primitive kLookup({
    .name = "look_up_pinned",
    .infer = infer_lookup,
    .tuple = {.evaluate = evaluate_lookup, .only_calls_bodies = true},
});

bool is_leaf(const Node& node) {
  return node.is(kPlaceholder) || node.is(kVariable) || node.is(kParameter);
}

bool is_read(const Node& node, std::size_t operand) { return operand != 1 || !node.is(kGate); }

// The root's leaves are all kept, for the derivatives that other plans may ask for.
std::vector<const Node*> leaves_of(const Node& root, std::vector<const Node*> values) {
  values.push_back(&root);
  std::vector<const Node*> leaves = ancestors(values, is_read);
  std::erase_if(leaves, [](const Node* node) { return !is_leaf(*node); });
  return leaves;
}

}  // namespace

bool PinLowering::claim(const Node& node) {
  if (!is_pin(node)) return false;
  const auto [entry, is_new] = caches_.try_emplace(&root_of(node));
  Cache& cache = entry->second;
  if (is_new) cache.is_bypassed = is_bypassed(root_of(node));
  if (cache.is_bypassed) return false;
  if (cache.positions.try_emplace(node.inputs[0], cache.values.size()).second) {
    cache.values.push_back(node.inputs[0]);
  }
  return true;
}

const Node& PinLowering::lower(const Node& pin, NodeStore& store, const LeafCopier& copy_leaf) {
  const Node& root = root_of(pin);
  Cache& cache = caches_.at(&root);
  if (cache.lookup == nullptr) {
    PinQuery query{value_of(root), leaves_of(root, cache.values), cache.values};
    std::vector<const Node*> operands;
    operands.reserve(query.leaves.size());
    for (const Node* leaf : query.leaves) operands.push_back(&copy_leaf(*leaf));
    const auto lookup = std::make_shared<const Lookup>(pinned_, std::move(query));
    cache.lookup = &make_node(store, kLookup, operands, with({.extension = lookup}));
  }
  return make_node(store, kElement, std::array{cache.lookup},
                   with_ints({cache.positions.at(pin.inputs[0])}));
}

bool PinLowering::is_bypassed(const Node& root) const {
  const auto is_fed = [&](const Node& node) { return !is_leaf(node) && feeds_.get(node); };
  return std::ranges::any_of(ancestors(root.inputs, is_read), [&](const Node* node) {
    return is_fed(*node) || (node->is(kGate) && is_fed(node->input(1)));
  });
}

}  // namespace stitch::detail
