#include "control/src/branches/branch.h"

#include <stitch/control/branches.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>

#include "control/src/body_types.h"
#include "control/src/hoisted_reads.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

Type result_types(const Application& op, std::size_t body_index, std::size_t first) {
  const std::vector<Type> arguments = operand_types(op, first);
  const Subgraph& body = checked_body(op, body_index, arguments);
  Type tuple{.is_tuple = true};
  for (std::size_t i = 0; i < body.results.size(); ++i) {
    tuple.elements.push_back(outer_type(op, body, i, arguments));
  }
  return tuple;
}

Type infer_cond(const Application& op) {
  if (op.attributes().bodies.size() != 2) op.fail("it takes two bodies");
  if (!is_flag(op.type(0))) op.fail_type("the condition must be a bool scalar");
  Type tuple = result_types(op, 0, 1);
  const std::vector<Type> others = result_types(op, 1, 1).elements;
  if (others.size() != tuple.elements.size()) op.fail("the branches differ in their results");
  for (std::size_t i = 0; i < others.size(); ++i) {
    Type& type = tuple.elements[i];
    if (type.dtype != others[i].dtype || type.shape.rank() != others[i].shape.rank()) {
      op.fail_shape("the branches differ in their results");
    }
    std::vector<Dim> dims = copy_dims(type.shape);
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] != dims_of(others[i].shape)[axis]) dims[axis] = new_symbol();
    }
    type.shape = shape_of(dims);
  }
  return tuple;
}

constexpr TupleRules kBranchRules = {.evaluate = evaluate_branch,
                                     .masked_jvp = branch_jvp,
                                     .masked_vjp = branch_vjp,
                                     .batch = batch_branches,
                                     .only_calls_bodies = true};

// A branch that assigns returns the value and a true flag, any other branch a false one. The
// assignment itself is made outside, where the session sees it.
Values apply_with_assignments(const Value& condition, std::span<Trace> branches) {
  const std::size_t result_count = branches[0].results.size();
  std::vector<std::pair<const Trace*, const Node*>> assignments;
  for (const Trace& branch : branches) {
    for (const Node* node : branch.assignments()) assignments.emplace_back(&branch, node);
  }
  for (const auto& [owner, node] : assignments) {
    const Values operands = inputs_of(*node);
    for (Trace& branch : branches) {
      branch.results.push_back(&branch == owner ? operands[0] : operands[1]);
      branch.results.push_back(&branch == owner ? operands[2]
                                                : literal(condition, Array::scalar(false)));
    }
  }

  Values results = apply_branches(condition, branches);
  Values effects;
  for (std::size_t i = 0; i < assignments.size(); ++i) {
    const Value variable = value_of(assignments[i].second->input(1));
    const std::size_t first = result_count + 2 * i;
    effects.push_back(apply_op(kAssign, {results[first], variable, results[first + 1]}));
  }
  results.resize(result_count);
  if (effects.empty()) return results;
  for (Value& result : results) result = after(result, effects);
  return results;
}

template <class Function, class... Arguments>
Trace trace_branch(std::string_view call, const Graph& graph, const Function& function,
                   const Arguments&... arguments) {
  Trace trace(graph, {});
  trace.results = call_user(call, function, arguments...);
  require_in_graph(call, trace.results, graph);
  return trace;
}

std::function<Values()> as_list(const std::function<Value()>& branch) {
  if (!branch) return nullptr;
  return [&branch] { return Values{branch()}; };
}

}  // namespace

Type infer_call(const Application& op) {
  if (op.attributes().bodies.size() != 1) op.fail("it takes one body");
  return result_types(op, 0, 0);
}

std::vector<Array> evaluate_branch(const Evaluation& op) {
  const bool is_second = op.node.is(kCond) && !op.input(0).values<bool>()[0];
  const std::vector<Array> arguments = transformed(op.inputs.subspan(first_argument(op.node)),
                                                   [](const Array* input) { return *input; });
  const std::span<const Array> results =
      op.runtime.call(*op.node.attributes->bodies[is_second ? 1 : 0], arguments);
  return {results.begin(), results.end()};
}

const Primitive kCond({.name = "cond", .infer = infer_cond, .tuple = kBranchRules});
const Primitive kCheckpoint({.name = "checkpoint", .infer = infer_call, .tuple = kBranchRules});

Values apply_branches(const Value& condition, std::span<const Trace> branches) {
  const Primitive& op = condition.empty() ? kCheckpoint : kCond;
  Closure closure = close(op.name, branches);
  if (!condition.empty()) closure = with_hoisted_reads(std::move(closure), condition);
  Values operands = closure.captures;
  if (!condition.empty()) operands.insert(operands.begin(), condition);
  return elements(apply_op(branches[0].graph, op, operands, with({.bodies = closure.bodies})));
}

}  // namespace detail

using namespace detail;

Values cond(const Operand& condition, const std::function<Values()>& if_true,
            const std::function<Values()>& if_false) {
  const CallSite site(condition);
  const Value& flag = require_value("cond", condition);
  require_flag("cond", flag);
  std::array branches = {trace_branch("cond", flag.graph(), if_true),
                         trace_branch("cond", flag.graph(), if_false)};
  const Values& first = branches[0].results;
  const Values& second = branches[1].results;
  if (first.size() != second.size()) {
    reject<ShapeError>("cond: the branches give {} and {} values; give as many in both",
                       first.size(), second.size());
  }
  for (std::size_t i = 0; i < first.size(); ++i) {
    require_fit("cond", "both branches must give the same type and shape", first[i], second[i]);
  }
  return apply_with_assignments(flag, branches);
}

Value cond(const Operand& condition, const std::function<Value()>& if_true,
           const std::function<Value()>& if_false) {
  return cond(condition, as_list(if_true), as_list(if_false))[0];
}

Values checkpoint(const ValueList& inputs, const std::function<Values(const Values&)>& body) {
  const CallSite site(inputs);
  const Values& given = inputs.values();
  if (given.empty()) reject<ShapeError>("checkpoint: give at least one input");
  Trace trace = trace_branch("checkpoint", given[0].graph(), body, given);
  return apply_with_assignments({}, {&trace, 1});
}

}  // namespace stitch
