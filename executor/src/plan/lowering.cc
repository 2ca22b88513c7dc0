#include "executor/src/plan/lowering.h"

#include <stitch/graph/error.h>
#include <unordered_set>

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "control/src/loops/loop.h"
#include "executor/src/pinned/pinned_values.h"
#include "executor/src/plan/chunked_call.h"
#include "executor/src/plan/merged_loops.h"
#include "executor/src/plan/rewriter.h"
#include "graph/src/lists.h"
#include "graph/src/node_map.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/batch_chunks.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/rows.h"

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
    const Shape shape =
        replace_symbols(value->shape(), [](Dim /*symbol*/) { return new_symbol(); });
    tuple.elements.push_back({value->dtype(), shape});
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

/// Replaces all pins of one cache by one op that asks the session for their values.
class PinLowering {
 public:
  /// Gives the node of the lowered graph for a variable, placeholder or parameter.
  using LeafCopier = std::function<const Node*(const Node*)>;

  /// `feeds` is filled before the first call.
  PinLowering(const NodeMap<const FedNode*>& feeds, PinnedValues& pinned)
      : feeds_(feeds), pinned_(pinned) {}

  /// Whether `node` is a pin whose cache the run uses, so that it needs none of its operands. If
  /// so, it is noted for `lower`.
  bool claim(const Node& node) {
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

  /// After all claims. Makes the node that stands for a claimed pin.
  const Node& lower(const Node& pin, NodeStore& store, const LeafCopier& copy_leaf) {
    const Node& root = root_of(pin);
    Cache& cache = caches_.at(&root);
    if (cache.lookup == nullptr) {
      PinQuery query{value_of(root), leaves_of(root, cache.values), cache.values};
      const std::vector<const Node*> operands = transformed(query.leaves, copy_leaf);
      const auto lookup = std::make_shared<const Lookup>(pinned_, std::move(query));
      cache.lookup = &make_node(store, kLookup, operands, with({.extension = lookup}));
    }
    return make_node(store, kElement, std::array{cache.lookup},
                     with_ints({cache.positions.at(pin.inputs[0])}));
  }

 private:
  struct Cache {
    bool is_bypassed = false;
    std::vector<const Node*> values;
    std::unordered_map<const Node*, std::int64_t> positions;
    const Node* lookup = nullptr;
  };

  [[nodiscard]] bool is_bypassed(const Node& root) const {
    const auto is_fed = [&](const Node& node) { return !is_leaf(node) && feeds_.get(node); };
    return std::ranges::any_of(ancestors(root.inputs, is_read), [&](const Node* node) {
      return is_fed(*node) || (node->is(kGate) && is_fed(node->input(1)));
    });
  }

  const NodeMap<const FedNode*>& feeds_;
  PinnedValues& pinned_;
  std::unordered_map<const Node*, Cache> caches_;
};

class Lowering {
 public:
  Lowering(const Signature& signature, Destination destination, PinnedValues& pinned,
           Batches batches, std::span<const KnownFeed> known)
      : signature_(signature),
        known_(known),
        rewriter_(result_.graph, destination),
        simplify_(destination != Destination::kReference),
        batches_(batches),
        pins_(feeds_, pinned) {}

  Lowered run() {
    // Fed nodes come first, so that sizes are read from them rather than from what they override.
    for (std::size_t i = 0; i < signature_.feeds.size(); ++i) {
      const FedNode& feed = signature_.feeds[i];
      feeds_[*feed.node] = &feed;
      add_input(*feed.node, static_cast<int>(i));
    }
    const auto is_needed = [&](const Node& node, std::size_t operand) {
      const bool only_names_operand = (operand > 0 && only_marks_derivatives(node)) ||
                                      (operand == 1 && (node.is(kGate) || node.is(kAssign) ||
                                                        node.is(kAssignRows) || node.is(kPinWith)));
      return feeds_.get(node) == nullptr && !only_names_operand && !pins_.claim(node);
    };
    result_.outputs.resize(signature_.fetches.size());
    for (const Node* node : ancestors(signature_.fetches, is_needed)) {
      if (copies_[*node] == nullptr) copy(*node);
    }
    for (std::size_t i = 0; i < signature_.fetches.size(); ++i) {
      result_.outputs[i] = copies_[*signature_.fetches[i]];
    }
    prune();
    return std::move(result_);
  }

 private:
  void add_input(const Node& source, int feed) {
    const CallSite site(source.where);
    Type type = *source.type;
    if (feed != Lowered::kNotFed && !known_.empty()) {
      if (const std::optional<std::int64_t> value = known_[feed].value) {
        copies_[source] = &node_of(result_.graph.constant(Array::scalar(*value)));
        return;
      }
      type.shape = known_[feed].shape;
    }
    const Node& input = rewriter_.make(kPlaceholder, {}, with({.type = type}));
    copies_[source] = &input;
    result_.inputs.push_back({&input, &source, feed});
    keep_name(source, input);
  }

  void copy(const Node& node) {
    if (is_leaf(node)) return add_input(node, Lowered::kNotFed);
    const CallSite site(node.where);
    if (is_pin(node)) refuse_collectives_in(node);
    if (pins_.claim(node)) return copy_pin(node);
    if (node.is(kChunkIds)) return copy_ids(node);
    if (node.op->role == Role::kIdentity) {
      copies_[node] = &resolve_marker(node);
      return;
    }
    if (node.op->role == Role::kElementwise || node.is(kConcatenate)) note_equal_sizes(node);
    operands_.clear();
    for (const Node* input : node.inputs) operands_.push_back(copies_[*input]);
    if (!known_.empty()) refuse_single_sizes(node);
    const Node& made = rewriter_.make(*node.op, operands_, node.attributes);
    copies_[node] = &made;
    // A rewrite may drop its users on one rank alone, where a constant or a size differs.
    if (node.is(kElement) && is_collective(node.input(0))) result_.outputs.push_back(&made);
    if (!node.is_internal && (!simplify_ || node.op->role != Role::kElementwise)) {
      keep_name(node, made);
    }
  }

  void copy_ids(const Node& ids) {
    const std::array count = {copies_[ids.input(0)]};
    // Two batches of one size are cut up separately, so their ids are no twins.
    copies_[ids] = batches_ == Batches::kWhole
                       ? &rewriter_.make(kArange, count, with_ints({kDynamic}))
                       : &rewriter_.make(kChunkIds, count, with_ints({ids.id}));
  }

  // Each rank has its own cache, so one might find the value while another waits to compute it.
  static void refuse_collectives_in(const Node& pin) {
    if (!is_all_reduce_in_use()) return;
    for (const Node* node : ancestors(pin.inputs)) {
      if (!is_collective(*node)) continue;
      throw GraphError("cached: " + describe(pin) +
                       " depends on an all_reduce; cache each rank's part, and sum afterwards");
    }
  }

  void copy_pin(const Node& pin) {
    const auto copy_leaf = [&](const Node* leaf) {
      if (copies_[*leaf] == nullptr) add_input(*leaf, Lowered::kNotFed);
      return copies_[*leaf];
    };
    copies_[pin] = &pins_.lower(pin, ValueAccess::store(result_.graph), copy_leaf);
  }

  const Node& resolve_marker(const Node& node) {
    const Node& value = *copies_[node.input(0)];
    if (node.is(kGate)) {
      const FedNode* feed = feeds_.get(node.input(1));
      if (feed != nullptr && !feed->is_reuse) return node_of(zero_like(value_of(value)));
    } else if (node.is(kSeedGate)) {
      if (is_symbolic_zero(*copies_[node.input(1)])) return node_of(zero_like(value_of(value)));
    } else if (node.is(kAssign) || node.is(kAssignRows)) {
      if (node.is(kAssign)) refuse_repeat(node);
      result_.assignments.push_back({node.inputs[1], result_.outputs.size(), node.is(kAssignRows)});
      result_.outputs.push_back(&value);
      result_.outputs.push_back(copies_[node.input(2)]);
    } else if (node.is(kAfter)) {
      for (const Node* effect : node.inputs.subspan(1)) result_.outputs.push_back(copies_[*effect]);
    } else if (node.is(kInChunks)) {
      if (batches_ == Batches::kChunked) return resolve_chunks(node);
      result_.has_whole_batches = true;
    }
    return value;
  }

  const Node& resolve_chunks(const Node& marker) {
    const Node& ids = *copies_[marker.input(1)];
    std::vector<const Node*> results = {copies_[marker.input(0)]};
    // Checks of the batch move into the chunks too, or they would need all of it.
    for (const Node* node :
         ancestors_since({value_of(marker.input(1))}, {value_of(marker.input(0))})) {
      if (!node->is(kAfter) || copies_[*node] == nullptr) continue;
      for (const Node* effect : node->inputs.subspan(1)) {
        const Node* check = copies_[*effect];
        if (check == nullptr || !depends_on_ids(*check, ids)) continue;
        if (is_assigned(*check)) return *results[0];
        results.push_back(check);
      }
    }
    const Node* joined_parts =
        call_in_chunks(ids, results, static_cast<int>(marker.ints()[0]), *copies_[marker.input(2)]);
    if (joined_parts == nullptr) return *results[0];
    for (const Node* check : std::span(results).subspan(1)) {
      std::ranges::replace(result_.outputs, check, joined_parts);
    }
    return *joined_parts;
  }

  [[nodiscard]] bool is_assigned(const Node& value) const {
    return std::ranges::any_of(result_.assignments, [&](const Lowered::Assignment& assignment) {
      return std::ranges::count(std::span(result_.outputs).subspan(assignment.output, 2), &value) >
             0;
    });
  }

  // An assignment with a text comes from `assign_once`.
  void refuse_repeat(const Node& assignment) {
    if (assignment.attributes == nullptr || assignment.attributes->text.empty()) return;
    if (std::exchange(is_assigned_[assignment.input(1)], true)) {
      throw GraphError(assignment.attributes->text);
    }
  }

  // A rewrite may drop the op that would have checked them.
  void note_equal_sizes(const Node& node) {
    for (const Node* input : node.inputs) {
      const std::span<const Dim> dims = dims_of(input->shape());
      const std::span<const Dim> full = dims_of(node.shape()).last(dims.size());
      for (std::size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] == full[axis] || !is_symbol(dims[axis]) || !is_symbol(full[axis])) continue;
        if (node.is(kConcatenate) && std::cmp_equal(axis, node.ints()[0])) continue;
        const Dim own = result_.canonical(dims[axis]);
        const Dim other = result_.canonical(full[axis]);
        if (own != other) result_.equal_symbols[std::min(own, other)] = std::max(own, other);
      }
    }
  }

  void refuse_single_sizes(const Node& user) const {
    for (const Node* input : user.inputs) {
      for (int axis = 0; axis < input->shape().rank(); ++axis) {
        if (input->shape()[axis] == kDynamic && copies_.get(*input)->shape()[axis] == 1)
          throw ShapeError("a dynamic size is 1");
      }
    }
  }

  void prune() {
    result_.nodes = ancestors(result_.outputs);
    std::erase_if(result_.inputs, [&](const Lowered::Input& input) {
      return !std::ranges::binary_search(result_.nodes, input.node->id, {}, &Node::id);
    });
  }

  const Signature& signature_;
  std::span<const KnownFeed> known_;
  Lowered result_;
  Rewriter rewriter_;
  bool simplify_;
  Batches batches_;
  NodeMap<const FedNode*> feeds_;
  PinLowering pins_;
  NodeMap<const Node*> copies_;
  NodeMap<bool> is_assigned_;
  std::vector<const Node*> operands_;
};

}  // namespace

Lowered lower(const Signature& signature, Destination destination, PinnedValues& pinned,
              Batches batches, std::span<const KnownFeed> known) {
  Lowered lowered = Lowering(signature, destination, pinned, batches, known).run();
  const bool has_loop = std::ranges::count(lowered.nodes, &kLoop, &Node::op) > 0;
  if (has_loop && destination != Destination::kReference) lowered = with_merged_loops(lowered);
  lowered.is_for_device = destination == Destination::kDevice;
  const std::unordered_set<const Node*> steady(signature.steady.begin(), signature.steady.end());
  for (Lowered::Input& input : lowered.inputs) {
    input.is_data = input.feed == Lowered::kNotFed &&
                    (input.source->is(kPlaceholder) || steady.contains(input.source));
  }
  return lowered;
}

Signature signature_of(const Subgraph& body) {
  Signature signature{.fetches = nodes_of(body.results)};
  for (const Node* parameter : nodes_of(body.parameters)) signature.feeds.push_back({parameter});
  return signature;
}

void keep_name(const Node& source, const Node& copy) {
  const std::vector<std::string> names = source.store->names_of(source);
  if (!names.empty()) copy.store->add_name(copy, names.front());
}

bool only_marks_derivatives(const Node& node) {
  return node.op->role == Role::kIdentity && node.op->jvp != nullptr;
}

bool is_cache_lookup(const Node& node) { return node.is(kLookup); }

}  // namespace stitch::detail
