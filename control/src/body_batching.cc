#include "control/src/body_batching.h"

#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include "control/src/inlining.h"
#include "control/src/loops/loop.h"
#include "gradients/src/vectorize.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

Values batch_through(const Subgraph& body, const Values& arguments, const Value& batch_size) {
  Values examples = arguments;
  Values inputs;
  Values batches;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].shape().rank() == body.parameters[i].shape().rank()) continue;
    // It stands for any example, and is never computed.
    examples[i] = gather(arguments[i], 0);
    inputs.push_back(examples[i]);
    batches.push_back(arguments[i]);
  }
  return vectorize_partly(inline_body(body, batch_size.graph(), examples), inputs, batches,
                          batch_size);
}

Values batch_all(const Subgraph& body, const Values& arguments, const Value& batch_size) {
  Values results = batch_through(body, arguments, batch_size);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = with_batch_axis(results[i], body.results[i].shape().rank(), batch_size);
  }
  return results;
}

bool can_run_in_vain(const Subgraph& body) {
  return std::ranges::all_of(ancestors(nodes_of(body.results)), [](const Node* node) {
    if (node->op->role != Role::kGeneral) return !node->is(kGather) && !node->is(kScatter);
    return node->is(kSize) || node->is(kSum) || node->is(kMax) || node->is(kMin);
  });
}

Value select_examples(const Value& condition, const Value& if_true, const Value& if_false) {
  std::vector<std::int64_t> sources(if_true.shape().rank(), kNewAxis);
  sources[0] = 0;
  return select(rearrange(condition, sources), if_true, if_false);
}

Values map_examples(const std::function<Values(const Values&)>& function,
                    std::span<const Value> arguments, const std::vector<bool>& is_batched,
                    const Value& batch_size) {
  Values batches;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (is_batched[i]) batches.push_back(arguments[i]);
  }
  const auto step = [&](const Values& /*state*/, const Values& entries) {
    Values example = joined(arguments);
    auto entry = entries.begin();
    for (std::size_t i = 0; i < example.size(); ++i) {
      if (is_batched[i]) example[i] = *entry++;
    }
    return Scanned{.outputs = function(example)};
  };
  return make_scan({.length = batch_size, .sequences = batches}, step).outputs;
}

Values batch_by_loop(const BatchContext& op) {
  const auto repeat = [&](const Values& operands) {
    return elements(apply_op(*op.node().op, operands, op.node().attributes));
  };
  return map_examples(repeat, op.operands, op.is_batched, op.batch_size);
}

}  // namespace stitch::detail
