#include "control/src/loops/loop.h"

#include <algorithm>

#include "control/src/body_types.h"
#include "control/src/closure.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

std::vector<Type> step_arguments(const Application& op, Dim length) {
  std::vector<Type> arguments = operand_types(op, 1);
  const auto state_count = static_cast<std::size_t>(op.integer(0));
  const auto sequence_count = static_cast<std::size_t>(op.integer(1));
  if (state_count > arguments.size() || sequence_count > arguments.size() - state_count) {
    op.fail("an operand is missing");
  }
  for (Type& type : std::span(arguments).subspan(state_count, sequence_count)) {
    if (type.shape.is_scalar() ||
        !compatible(shape_of(dims_of(type.shape).first(1)), shape_of({&length, 1}))) {
      op.fail_shape("each sequence must have one entry per step");
    }
    type = entry_type(type);
  }
  return arguments;
}

void check_bodies(const Application& op, std::span<const Type> arguments) {
  const auto state_count = static_cast<std::size_t>(op.integer(0));
  const Subgraph& step = checked_body(op, 0, arguments);
  if (step.results.size() < state_count) op.fail("the step must give the whole state");
  for (std::size_t i = 0; i < state_count; ++i) {
    if (!fits(*node_of(step.results[i]).type, arguments[i])) {
      op.fail_shape("the state must keep its types and shapes");
    }
  }
  const std::size_t body_count = op.attributes().bodies.size();
  const bool is_reverse = op.integer(2) != 0;
  if (body_count == 1) return;
  const Values& goes_on = checked_body(op, 1, arguments).results;
  if (body_count > 2 || goes_on.size() != 1 || !is_flag(*node_of(goes_on[0]).type)) {
    op.fail("the condition must be one bool scalar");
  }
  const bool may_record = op.attributes().extension != nullptr;
  if (op.integer(1) != 0 || is_reverse || (step.results.size() != state_count && !may_record)) {
    op.fail("a loop with a condition has only a state");
  }
}

Type infer_loop(const Application& op) {
  const Dim length = dim_of_operand(op, 0);
  const std::vector<Type> arguments = step_arguments(op, length);
  check_bodies(op, arguments);

  const LoopParts loop(op.attributes());
  Type tuple{.is_tuple = true};
  append(tuple.elements, std::span(arguments).first(loop.state_count));
  const Dim trips = loop.condition == nullptr ? length : new_symbol();
  for (std::size_t i = loop.state_count; i < loop.step.results.size(); ++i) {
    const Type output = outer_type(op, loop.step, i, arguments, loop.first_constant());
    tuple.elements.push_back({output.dtype, with_leading_axis(trips, dims_of(output.shape))});
  }
  tuple.elements.push_back({DType::kInt64, {}});
  return tuple;
}

bool is_sequence_of_scalars(const Node& loop, std::size_t operand) {
  const LoopParts parts(*loop.attributes);
  return operand > parts.state_count && operand <= parts.first_constant() &&
         loop.input(operand).shape().rank() == 1;
}

}  // namespace

const Primitive kLoop({
    .name = "loop",
    .infer = infer_loop,
    .tuple = {.evaluate = evaluate_loop,
              .masked_jvp = loop_jvp,
              .masked_vjp = loop_vjp,
              .batch = batch_loop,
              .only_calls_bodies = true,
              .repeats_bodies = true,
              .reads_elements = is_sequence_of_scalars},
});

LoopParts::LoopParts(const Attributes& attributes)
    : step(*attributes.bodies[0]),
      condition(attributes.bodies.size() > 1 ? attributes.bodies[1].get() : nullptr),
      state_count(attributes.ints[0]),
      sequence_count(attributes.ints[1]),
      is_reverse(attributes.ints[2] != 0) {}

Values LoopParts::state(std::span<const Value> values) const {
  return part_of(values, 0, state_count);
}

Values LoopParts::sequences(std::span<const Value> values) const {
  return part_of(values, state_count, sequence_count);
}

Values LoopParts::constants(std::span<const Value> values) const {
  return part_of(values, first_constant());
}

Trace trace_step(const Graph& graph, const std::vector<Type>& state,
                 const std::vector<Type>& entries, const ScanStep& step) {
  std::vector<Type> types = state;
  append(types, entries);
  Trace trace(graph, types);
  const Scanned next =
      step(part_of(trace.parameters, 0, state.size()), part_of(trace.parameters, state.size()));
  trace.results = joined(next.state, next.outputs);
  return trace;
}

Values apply_loop(std::string_view call, const LoopInputs& inputs, std::span<const Trace> bodies) {
  const Closure closure = close(call, bodies);
  const std::vector<std::int64_t> settings = {
      std::ssize(inputs.state), std::ssize(inputs.sequences), inputs.is_reverse ? 1 : 0};
  const Values operands =
      joined(Values{inputs.length}, inputs.state, inputs.sequences, closure.captures);
  return elements(apply_op(kLoop, operands, with({.ints = settings, .bodies = closure.bodies})));
}

Scanned make_scan(const LoopInputs& inputs, const ScanStep& step) {
  const Trace trace = trace_step(inputs.length.graph(), types_of(inputs.state),
                                 entry_types(inputs.sequences), step);
  return split_results(apply_loop("scan", inputs, {&trace, 1}), inputs.state.size());
}

Scanned split_results(const Values& results, std::size_t state_count) {
  return {part_of(results, 0, state_count),
          part_of(results, state_count, results.size() - state_count - 1)};
}

}  // namespace stitch::detail
