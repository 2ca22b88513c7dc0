#include <stitch/control/reversible.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>

#include <ranges>
#include <utility>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/body_types.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "gradients/src/arguments.h"
#include "gradients/src/masks.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

// The steps are inlined, and one node marks the last pair. Its operands are that pair, the first
// pair, and each step's captures. Its bodies are the steps, which only its derivatives read.

namespace stitch {
namespace detail {
namespace {

constexpr std::size_t kFirstInput = 2;
constexpr std::size_t kFirstCapture = 4;

std::vector<Array> leading_operands(const Evaluation& op) {
  return transformed(op.inputs.first(op.node.type->elements.size()), &Array::owned);
}

// Gives its operands once all are ready. Without it the planner would run ahead with whatever it
// could, such as undoing all steps or drawing all their random numbers, and hold the results.
const Primitive kBarrier({
    .name = "barrier",
    .infer =
        [](const Application& op) {
          return Type{.is_tuple = true, .elements = operand_types(op, 0)};
        },
    .tuple = {.evaluate = leading_operands,
              .jvp = [](const JvpContext& op) { return joined(op.tangents); },
              .vjp = [](const VjpContext& op) { return joined(op.cotangents); },
              .batch = [](const BatchContext& op) { return joined(op.operands); }},
});

/// Passes `values` through one barrier, with those `captures` that may be random keys.
void synchronize(std::vector<Value*> values, Values& captures) {
  for (Value& capture : captures) {
    const bool is_key = capture.dtype() == DType::kInt64 && !node_of(capture).is(kSize);
    if (is_key) values.push_back(&capture);
  }
  std::erase_if(values, [](const Value* value) { return value->empty(); });
  const Values operands = transformed(values, [](const Value* value) { return *value; });
  const Values passed = elements(apply_op(kBarrier, operands));
  for (std::size_t i = 0; i < values.size(); ++i) *values[i] = passed[i];
}

std::size_t capture_count(const Subgraph& step) { return step.parameters.size() - 1; }

Type infer_reversible(const Application& op) {
  const std::vector<Type> operands = operand_types(op, 0);
  for (std::size_t i = 0; i < kFirstCapture; ++i) {
    if (!fits(op.type(i), op.type(0))) op.fail_shape("the pairs must have one type and shape");
  }
  std::size_t first = kFirstCapture;
  for (std::size_t i = 0; i < op.attributes().bodies.size(); ++i) {
    std::vector<Type> arguments = {operands[0]};
    while (arguments.size() < op.attributes().bodies[i]->parameters.size()) {
      arguments.push_back(op.type(first++));
    }
    const Values& results = checked_body(op, i, arguments).results;
    if (results.empty() || !fits(*node_of(results[0]).type, operands[0])) {
      op.fail_shape("a step must give a value like its argument");
    }
  }
  op.require_inputs(first);
  return {.is_tuple = true, .elements = {operands[0], operands[1]}};
}

Values reversible_jvp(const JvpContext& op) {
  const Values operands = inputs_of(op.node());
  Values pair = part_of(operands, kFirstInput, 2);
  Values tangents = part_of(op.tangents, kFirstInput, 2);
  std::size_t first = kFirstCapture;
  for (const Body& step : op.node().attributes->bodies) {
    const std::size_t count = capture_count(*step);
    const Pushed pushed = push_through(
        *step, op.output.graph(), joined(Values{pair[1]}, part_of(operands, first, count)),
        without_masks(joined(Values{tangents[1]}, part_of(op.tangents, first, count))));
    pair = {pair[1], pair[0] + pushed.results[0]};
    tangents = {tangents[1], plus(tangents[0], pushed.tangents[0].value)};
    first += count;
  }
  return tangents;
}

Values reversible_vjp(const VjpContext& op) {
  const Graph graph = op.output.graph();
  const Values operands = inputs_of(op.node());
  const std::vector<Want> wants = wants_of(op, 0);
  const std::vector<Body>& steps = op.node().attributes->bodies;
  Values pair = elements(op.output);
  Values cotangents = joined(op.cotangents);
  Values found(operands.size());
  std::vector<Value*> newly_found;
  std::size_t first = operands.size();
  for (const Body& step : std::views::reverse(steps)) {
    const std::size_t count = capture_count(*step);
    first -= count;
    Values captures = part_of(operands, first, count);
    append(newly_found, std::array{&pair[0], &pair[1], &cotangents[0], &cotangents[1]});
    synchronize(std::exchange(newly_found, {}), captures);

    const Values arguments = joined(Values{pair[0]}, captures);
    std::vector<Want> step_wants = {Want::kCotangent};
    append(step_wants, std::span(wants).subspan(first, count));
    std::vector<Masked> seeds = {{cotangents[1], {}}};
    seeds.resize(step->results.size());
    const std::vector<Masked> pulled = pull_through(*step, graph, arguments, step_wants, seeds);
    for (std::size_t i = 0; i < count; ++i) {
      found[first + i] = pulled[1 + i].value;
      newly_found.push_back(&found[first + i]);
    }
    pair = {pair[1] - inline_body(*step, graph, arguments)[0], pair[0]};
    cotangents = {cotangents[1], plus(cotangents[0], pulled[0].value)};
  }
  for (std::size_t i = 0; i < 2; ++i) {
    if (op.is_wanted[kFirstInput + i]) found[kFirstInput + i] = cotangents[i];
  }
  return found;
}

const Primitive kReversible({
    .name = "reversible",
    .infer = infer_reversible,
    .tuple = {.evaluate = leading_operands,
              .jvp = reversible_jvp,
              .vjp = reversible_vjp,
              .batch = batch_by_loop},
});

Closure trace_step(const ReversibleStep& step, const Value& like) {
  Trace trace(like.graph(), types_of({&like, 1}));
  trace.results = call_user("reversible", step, trace.parameters[0]);
  if (trace.results.empty()) {
    reject<ShapeError>("reversible: a step must give a value");
  }
  require_in_graph("reversible", trace.results, trace.graph);
  require_fit("reversible", "a step must keep the type and shape", like, trace.results[0]);
  require_no_assignment("reversible", trace, "give the value as a further result");
  return close("reversible", {&trace, 1});
}

}  // namespace
}  // namespace detail

using namespace detail;

Values reversible(const Operand& a, const Operand& b, const std::vector<ReversibleStep>& steps) {
  const CallSite site(a);
  const Values inputs = {require_value("reversible", a), require_value("reversible", b)};
  require_differentiable("reversible", inputs, inputs[0]);
  require_fit("reversible", "the pair must have one type and shape", inputs[0], inputs[1]);
  Values pair = inputs;
  Values captures;
  Values further;
  std::vector<Body> bodies;
  for (const ReversibleStep& step : steps) {
    Closure closure = trace_step(step, pair[1]);
    bodies.push_back(closure.bodies[0]);
    append(captures, closure.captures);
    synchronize({&pair[0], &pair[1]}, closure.captures);
    const Values results =
        inline_body(*bodies.back(), pair[0].graph(), joined(Values{pair[1]}, closure.captures));
    pair = {pair[1], pair[0] + results[0]};
    append(further, part_of(results, 1));
  }
  const Values last = {stop_gradient(pair[0]), stop_gradient(pair[1])};
  const Value marked =
      apply_op(kReversible, joined(last, inputs, captures), with({.bodies = bodies}));
  return joined(elements(marked), further);
}

}  // namespace stitch
