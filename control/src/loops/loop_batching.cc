#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>

#include "control/src/body_batching.h"
#include "control/src/loops/loop.h"
#include "gradients/src/vectorize.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

using Flags = std::vector<bool>;

/// Per result of `body`: whether it may differ between examples.
Flags batched_results(const Subgraph& body, const Flags& is_batched) {
  NodeMap<bool> varies;
  for (std::size_t i = 0; i < is_batched.size(); ++i) {
    varies[node_of(body.parameters[i])] = is_batched[i];
  }
  for (const Node* node : ancestors(nodes_of(body.results))) {
    if (node->is(kSize)) continue;
    for (const Node* input : node->inputs) varies[*node] |= varies.get(*input);
  }
  return transformed(body.results,
                     [&](const Value& result) { return varies.get(node_of(result)); });
}

/// Per parameter of the step: whether it is batched on any trip.
Flags batched_parameters(const LoopParts& loop, Flags is_batched) {
  for (Flags before; before != is_batched;) {
    before = is_batched;
    const Flags results = batched_results(loop.step, is_batched);
    for (std::size_t i = 0; i < loop.state_count; ++i) is_batched[i] = is_batched[i] || results[i];
  }
  return is_batched;
}

class BatchedLoop {
 public:
  BatchedLoop(const BatchContext& op, const LoopParts& loop, Flags is_batched)
      : loop_(loop),
        batch_size_(op.batch_size),
        is_batched_(std::move(is_batched)),
        constants_(loop.constants(op.operands.subspan(1))),
        inputs_{op.operands[0], widened(loop.state(op.operands.subspan(1))),
                loop.sequences(op.operands.subspan(1)), loop.is_reverse} {
    for (std::size_t i = 0; i < loop.sequence_count; ++i) {
      Value& sequence = inputs_.sequences[i];
      if (is_batched_[loop.state_count + i]) sequence = move_axis(sequence, 0, 1);
    }
  }

  /// All examples make the same trips.
  Values in_step() {
    std::vector bodies = {trace([&](const Values& state, const Values& entries) {
      const Values results = apply(loop_.step, joined(state, entries));
      return Scanned{widened(loop_.state(results)), part_of(results, loop_.state_count)};
    })};
    if (loop_.condition != nullptr) {
      bodies.push_back(trace([&](const Values& state, const Values& /*entries*/) {
        return Scanned{apply(*loop_.condition, state)};
      }));
    }
    Values results = apply_loop("vmap", inputs_, bodies);
    for (std::size_t i = loop_.state_count; i < loop_.step.results.size(); ++i) {
      if (results[i].shape().rank() > loop_.step.results[i].shape().rank() + 1) {
        results[i] = move_axis(results[i], 1, 0);
      }
    }
    return results;
  }

  /// Goes on while any example does; the others keep their state. Each counts its own trips.
  Values until_all_stop() {
    inputs_.state.push_back(with_batch_axis(index_literal(batch_size_, 0), 0, batch_size_));
    const auto goes_on = [&](const Values& state) {
      return with_batch_axis(apply(*loop_.condition, loop_.state(state))[0], 0, batch_size_);
    };
    const auto step = [&](const Values& state, const Values& /*entries*/) {
      const Value is_running = goes_on(state);
      Values next = widened(apply(loop_.step, loop_.state(state)));
      next.push_back(state.back() + 1);
      for (std::size_t i = 0; i < next.size(); ++i) {
        next[i] = select_examples(is_running, next[i], state[i]);
      }
      return Scanned{next};
    };
    const auto any_goes_on = [&](const Values& state, const Values& /*entries*/) {
      return Scanned{{any(goes_on(state))}};
    };
    const std::array bodies = {trace(step), trace(any_goes_on)};
    return part_of(apply_loop("vmap", inputs_, bodies), 0, inputs_.state.size());
  }

 private:
  [[nodiscard]] Values widened(Values state) const {
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (!is_batched_[i]) continue;
      state[i] = with_batch_axis(state[i], loop_.step.parameters[i].shape().rank(), batch_size_);
    }
    return state;
  }

  [[nodiscard]] Values apply(const Subgraph& body, const Values& varying) const {
    return batch_through(body, joined(varying, constants_), batch_size_);
  }

  [[nodiscard]] Trace trace(const ScanStep& step) const {
    return trace_step(batch_size_.graph(), types_of(inputs_.state), entry_types(inputs_.sequences),
                      step);
  }

  const LoopParts& loop_;
  Value batch_size_;
  Flags is_batched_;
  Values constants_;
  LoopInputs inputs_;
};

}  // namespace

Values batch_loop(const BatchContext& op) {
  const LoopParts loop(*op.node().attributes);
  if (op.is_batched[0]) {
    if (loop.output_count() + loop.sequence_count == 0) return batch_by_loop(op);
    reject<GraphError>("vmap: the length of {} varies over the batch", describe(op.node()));
  }
  Flags is_batched = batched_parameters(loop, {op.is_batched.begin() + 1, op.is_batched.end()});
  if (loop.condition == nullptr || !batched_results(*loop.condition, is_batched)[0]) {
    return BatchedLoop(op, loop, is_batched).in_step();
  }
  if (!can_run_in_vain(loop.step)) return batch_by_loop(op);
  std::fill_n(is_batched.begin(), loop.state_count, true);
  return BatchedLoop(op, loop, is_batched).until_all_stop();
}

}  // namespace stitch::detail
