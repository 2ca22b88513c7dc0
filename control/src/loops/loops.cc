#include <stitch/control/loops.h>

#include <algorithm>
#include <limits>

#include "control/src/body_types.h"
#include "control/src/loops/loop.h"
#include "graph/src/reject.h"
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace detail {
namespace {

Trace trace_users_step(std::string_view call, const LoopInputs& inputs, const ScanStep& step) {
  const Graph graph = inputs.length.graph();
  require_in_graph(call, joined(inputs.state, inputs.sequences), graph);
  const auto checked_step = [&](const Values& state, const Values& entries) {
    Scanned next = call_user(call, step, state, entries);
    require_in_graph(call, joined(next.state, next.outputs), graph);
    if (next.state.size() != state.size()) {
      reject<ShapeError>("{}: the step gives {} values for a state of {}; give all", call,
                         next.state.size(), state.size());
    }
    for (std::size_t i = 0; i < state.size(); ++i) {
      require_fit(call, "the state must keep its initial type and shape", inputs.state[i],
                  next.state[i]);
    }
    return next;
  };
  return trace_step(graph, types_of(inputs.state), entry_types(inputs.sequences), checked_step);
}

Values apply_users_loop(std::string_view call, const LoopInputs& inputs,
                        std::span<const Trace> bodies) {
  for (const Trace& body : bodies) {
    require_no_assignment(call, body, "carry the value in the state, and assign after the loop");
  }
  return apply_loop(call, inputs, bodies);
}

Value scan_length(const Values& state, const Values& sequences,
                  const std::optional<Extent>& length) {
  require_one_length("scan", sequences);
  if (length && !length->computed.empty()) return length->computed;
  const Values all = joined(state, sequences);
  if (all.empty()) reject<ShapeError>("scan: give a state or a sequence");
  if (length) return extent_value(all[0], *length);
  if (sequences.empty()) reject<ShapeError>("scan: give a sequence or a length");
  return size(best_known_length(sequences), 0);
}

}  // namespace

void require_one_length(std::string_view call, std::span<const Value> sequences) {
  for (const Value& sequence : sequences) {
    if (!sequence.shape().is_scalar()) continue;
    reject<ShapeError>("{}: {} has no axis to go along; use it directly in the body", call,
                       describe(node_of(sequence)));
  }
  if (sequences.empty()) return;
  const Value& leader = best_known_length(sequences);
  for (const Value& sequence : sequences) {
    if (sequence.shape()[0] == kDynamic || sequence.shape()[0] == leader.shape()[0]) continue;
    reject<ShapeError>("{}: {} and {} must have leading axes of one size", call,
                       describe(node_of(leader)), describe(node_of(sequence)));
  }
}

const Value& best_known_length(std::span<const Value> sequences) {
  const auto known = std::ranges::find_if(
      sequences, [](const Value& sequence) { return sequence.shape()[0] != kDynamic; });
  return known == sequences.end() ? sequences[0] : *known;
}

}  // namespace detail

using namespace detail;

Values while_loop(const ValueList& initial, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& step) {
  constexpr std::string_view kCall = "while_loop";
  const CallSite site(initial);
  const Values& state = initial.values();
  if (state.empty()) reject<ShapeError>("while_loop: give a state");
  const LoopInputs inputs{index_literal(state[0], std::numeric_limits<std::int64_t>::max()), state};

  Trace goes_on(state[0].graph(), types_of(state));
  goes_on.results = {call_user(kCall, condition, goes_on.parameters)};
  require_in_graph(kCall, goes_on.results, goes_on.graph);
  require_flag(kCall, goes_on.results[0]);
  const auto without_entries = [&](const Values& now, const Values& /*entries*/) {
    return Scanned{call_user(kCall, step, now)};
  };
  const std::array bodies = {trace_users_step(kCall, inputs, without_entries), goes_on};
  return part_of(apply_users_loop(kCall, inputs, bodies), 0, state.size());
}

Scanned scan(const ValueList& initial, const ValueList& sequences, const ScanStep& step,
             const ScanOptions& options) {
  const CallSite site(initial);
  const LoopInputs inputs{scan_length(initial.values(), sequences.values(), options.length),
                          initial.values(), sequences.values(), options.reverse};
  const Trace trace = trace_users_step("scan", inputs, step);
  return split_results(apply_users_loop("scan", inputs, {&trace, 1}), inputs.state.size());
}

}  // namespace stitch
