#include "executor/src/plan/rewriter.h"

#include <stitch/graph/error.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "graph/src/rebuilding.h"
#include "graph/src/serial_runtime.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kInitialTableSize = 1024;
// Larger constant work is left to loops, which are faster and cached too.
constexpr std::int64_t kMaxFoldedElements = 1 << 16;

bool is_commutative(const Primitive& op) {
  return &op == &kAdd || &op == &kMultiply || &op == &kAnd || &op == &kOr || &op == &kEqual;
}

std::size_t hash_of(const Primitive& op, std::span<const Node* const> inputs,
                    const AttributesPtr& attributes) {
  std::size_t hash = std::hash<const Primitive*>()(&op);
  for (const Node* input : inputs) hash = hash_combine(hash, input->id);
  if (attributes == nullptr) return hash;
  for (const std::int64_t setting : attributes->ints) hash = hash_combine(hash, setting);
  const Array& array = attributes->array;
  const std::string_view head(static_cast<const char*>(array.data()),
                              std::min<std::size_t>(array.byte_count(), 256));
  return hash_combine(hash, std::hash<std::string_view>()(head));
}

Value folded(const Node& node) {
  if (node.op->evaluate == nullptr || node.op->role == Role::kLeaf || node.is(kBroadcast))
    return {};
  if (needs_session(node)) return {};
  const auto is_small = [](const Node* value) {
    return value->shape().is_static() && value->shape().element_count() <= kMaxFoldedElements;
  };
  const auto is_small_constant = [&](const Node* input) {
    return input->is(kConstant) && is_small(input);
  };
  if (!std::ranges::all_of(node.inputs, is_small_constant) || !is_small(&node)) return {};

  std::vector<const Array*> operands;
  for (const Node* input : node.inputs) operands.push_back(&input->attributes->array);
  SerialRuntime runtime;
  try {
    return ValueAccess::graph(node).constant(node.op->evaluate({node, operands, runtime}));
  } catch (const Error&) {
    return {};  // The run reports it, if it needs the node.
  }
}

std::vector<std::span<const Rewrite>> rules_for(Destination destination) {
  if (destination == Destination::kCopy) return {};
  if (destination == Destination::kReference) return {semantic_rewrites()};
  std::vector groups = {semantic_rewrites(), layout_rewrites(), algebraic_rewrites()};
  if (destination == Destination::kBody) return groups;
  groups.push_back(destination == Destination::kRoutine ? routine_rewrites() : column_rewrites());
  groups.push_back(op_rewrites());
  if (destination == Destination::kCpu) groups.push_back(cpu_rewrites());
  if (destination == Destination::kDevice) groups.push_back(device_rewrites());
  return groups;
}

}  // namespace

Rewriter::Rewriter(const Graph& graph, Destination destination)
    : graph_(graph),
      store_(ValueAccess::store(graph)),
      simplify_(destination != Destination::kReference),
      groups_(rules_for(destination)),
      table_(kInitialTableSize) {
  store_.set_interceptor(this);
}

Rewriter::~Rewriter() { store_.set_interceptor(nullptr); }

const Node& Rewriter::make(const Primitive& op, std::span<const Node* const> inputs,
                           const AttributesPtr& attributes) {
  if (is_commutative(op) && inputs[0]->id > inputs[1]->id) {
    return make(op, std::array{inputs[1], inputs[0]}, attributes);
  }
  const std::size_t hash = hash_of(op, inputs, attributes);
  Entry& first =
      inputs.empty() ? table_[0] : first_users_[*std::ranges::max(inputs, {}, &Node::id)];
  const bool is_first =
      !inputs.empty() && (first.node == nullptr || matches(first, hash, op, inputs, attributes));
  Entry& entry = is_first ? first : find(hash, op, inputs, attributes);
  if (entry.node != nullptr) return *replacements_[*entry.node];

  const Node& node = store_.append(op, inputs, attributes);
  replacements_[node] = &node;
  if (simplify_ && &op != &kPlaceholder && &op != &kParameter && is_pure(node)) {
    entry = {hash, &node};
    if (!is_first && ++entry_count_ * 2 > table_.size()) grow_table();
  }
  note_symbols(node);
  return *(replacements_[node] = rewritten(node));
}

Rewriter::Entry& Rewriter::find(std::size_t hash, const Primitive& op,
                                std::span<const Node* const> inputs,
                                const AttributesPtr& attributes) {
  for (std::size_t probe = hash;; ++probe) {
    Entry& entry = table_[probe & (table_.size() - 1)];
    if (entry.node == nullptr || matches(entry, hash, op, inputs, attributes)) return entry;
  }
}

bool Rewriter::matches(const Entry& entry, std::size_t hash, const Primitive& op,
                       std::span<const Node* const> inputs, const AttributesPtr& attributes) {
  return entry.hash == hash && entry.node->is(op) &&
         std::ranges::equal(entry.node->inputs, inputs) &&
         have_same_settings(entry.node->attributes, attributes);
}

void Rewriter::grow_table() {
  std::vector<Entry> larger(table_.size() * 4);
  for (const Entry& entry : table_) {
    if (entry.node == nullptr) continue;
    std::size_t probe = entry.hash;
    while (larger[probe & (larger.size() - 1)].node != nullptr) ++probe;
    larger[probe & (larger.size() - 1)] = entry;
  }
  table_ = std::move(larger);
}

const Node* Rewriter::rewritten(const Node& node) {
  if (node.op->role == Role::kLeaf) return &node;
  if (node.is(kSize)) return resolve_size(node);

  const auto [entry, is_new] = rules_.try_emplace(node.op);
  std::vector<const Rewrite*>& rules = entry->second;
  if (is_new) {
    for (const auto group : groups_) {
      for (const Rewrite& rule : group) {
        if (rule.op == nullptr || rule.op == node.op) rules.push_back(&rule);
      }
    }
  }
  if (simplify_) {
    if (const Value constant = folded(node); !constant.empty()) return &node_of(constant);
  }
  const Value value = value_of(node);
  for (const Rewrite* rule : rules) {
    if (const Value simpler = rule->apply(value); !simpler.empty()) return &node_of(simpler);
  }
  return &node;
}

// A size is read where its symbol first appears, so that nothing is computed for its size alone.
const Node* Rewriter::resolve_size(const Node& size) {
  const Dim dim = dim_read_by(size);
  if (!is_symbol(dim)) return &node_of(index_literal(value_of(size), dim));
  const SizeSource source = size_sources_.at(dim);
  if (source.axis < 0) return source.node;
  if (source.node == size.inputs[0] && source.axis == size.ints()[0]) return &size;
  return &make(kSize, std::array{source.node}, with_ints({source.axis}));
}

void Rewriter::note_symbols(const Node& node) {
  const std::span<const Dim> dims = dims_of(node.shape());
  for (int axis = 0; axis < node.shape().rank(); ++axis) {
    if (!is_symbol(dims[axis]) || size_sources_.contains(dims[axis])) continue;
    const auto computes_it = [&](const Node* input) {
      return input->dtype() == DType::kInt64 && input->shape().is_scalar() &&
             store_.symbol_for(*input) == dims[axis];
    };
    const auto scalar = std::ranges::find_if(node.inputs, computes_it);
    size_sources_[dims[axis]] =
        scalar == node.inputs.end() ? SizeSource{&node, axis} : SizeSource{*scalar, -1};
  }
}

}  // namespace stitch::detail
