#include "control/src/loops/recording.h"

#include <algorithm>

#include "control/src/hoisted_reads.h"
#include "control/src/inlining.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// The other operands of a gate only name something.
std::span<const Node* const> operands_in_use(const Node& node) {
  return node.is(kGate) ? node.inputs.first(1) : node.inputs;
}

class Recorder {
 public:
  Recorder(const LoopParts& loop, const LoopInputs& forward, const Trace& backward)
      : loop_(loop),
        forward_(forward),
        backward_(backward),
        first_state_(backward.parameters.size() - loop.state_count),
        first_entry_(first_state_ - loop.sequence_count) {}

  RecordedTrips run(const Values& constants) {
    choose();
    Values sequences =
        make_scan(forward_, [&](const Values& state, const Values& entries) {
          const Values arguments = joined(state, entries, constants);
          return Scanned{loop_.state(inline_body(loop_.step, backward_.graph, arguments)),
                         again(recorded_, joined(entries, state), first_entry_, {})};
        }).outputs;

    Trace trace(backward_.graph,
                types_of(joined(part_of(backward_.parameters, 0, first_state_), recorded_)));
    // A state that is not recorded is needed for its sizes at most, which the first one has too.
    const Values parameters = joined(part_of(trace.parameters, 0, first_state_), forward_.state);
    trace.results =
        again(backward_.results, parameters, 0, part_of(trace.parameters, first_state_));
    return {std::move(trace), std::move(sequences)};
  }

 private:
  // Per state: whether the step reads its elements, other than through the nodes that `is_cut`.
  [[nodiscard]] std::vector<bool> read_states(const NodeMap<bool>& is_cut) const {
    NodeMap<bool> is_read;
    for (const Node* node :
         ancestors(nodes_of(backward_.results), [&](const Node& user, std::size_t i) {
           return !backward_.is_outside(user) && !is_cut.get(user) && !user.is(kSize) &&
                  i < operands_in_use(user).size();
         })) {
      is_read[*node] = true;
    }
    std::vector<bool> flags;
    for (const Value& state : part_of(backward_.parameters, first_state_))
      flags.push_back(is_read[node_of(state)]);
    return flags;
  }

  void choose() {
    NodeMap<bool> needs_state;
    NodeMap<bool> needs_cotangent;
    for (std::size_t i = 0; i < backward_.parameters.size(); ++i) {
      needs_cotangent[node_of(backward_.parameters[i])] = i < first_entry_;
      needs_state[node_of(backward_.parameters[i])] = i >= first_state_;
    }
    NodeMap<bool> is_cut;
    Values reads;
    for (const Node* node : backward_.reached()) {
      if (backward_.is_outside(*node)) continue;
      for (const Node* input : operands_in_use(*node)) {
        needs_cotangent[*node] |= needs_cotangent.get(*input);
        needs_state[*node] |= needs_state.get(*input) && !node->is(kSize);
      }
      is_cut[*node] = reads_few_elements(*node) && needs_state[*node] && !needs_cotangent[*node];
      if (is_cut[*node]) reads.push_back(value_of(*node));
    }
    const std::vector<bool> is_read = read_states(is_cut);
    if (is_read != read_states({})) recorded_ = reads;
    for (std::size_t i = 0; i < is_read.size(); ++i) {
      if (is_read[i]) recorded_.push_back(backward_.parameters[first_state_ + i]);
    }
  }

  // `values` of the backward step, with others for its parameters from `first` on, and perhaps for
  // what is recorded.
  [[nodiscard]] Values again(const Values& values, const Values& parameters, std::size_t first,
                             const Values& recorded) const {
    Substitution copies;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      copies[node_of(backward_.parameters[first + i])] = parameters[i];
    for (std::size_t i = 0; i < recorded.size(); ++i) copies[node_of(recorded_[i])] = recorded[i];
    const auto is_copied = [&](const Node& node) {
      return !backward_.is_outside(node) && !copies.contains(node);
    };
    const auto follow = [&](const Node& node, std::size_t i) {
      return is_copied(node) && i < operands_in_use(node).size();
    };
    for (const Node* node : ancestors(nodes_of(values), follow)) {
      if (is_copied(*node))
        copies[*node] = copy_node(*node, backward_.graph, copies.operands(*node), backward_.scope);
    }
    return transformed(values, [&](const Value& value) { return copies.of(node_of(value)); });
  }

  const LoopParts& loop_;
  const LoopInputs& forward_;
  const Trace& backward_;
  std::size_t first_state_;
  std::size_t first_entry_;
  Values recorded_;
};

}  // namespace

RecordedTrips record_trips(const LoopParts& loop, const LoopInputs& forward,
                           const Values& constants, const Trace& backward) {
  return Recorder(loop, forward, backward).run(constants);
}

}  // namespace stitch::detail
