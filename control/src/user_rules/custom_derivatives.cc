#include <stitch/control/custom_derivatives.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_types.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "control/src/user_rules/derivative_rule.h"
#include "control/src/user_rules/unlisted_inputs.h"
#include "gradients/src/activity.h"
#include "gradients/src/arguments.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

// A custom derivative is a marker, so the planner drops it and fuses the value like any other.
// Operands: the value, cut off from derivatives, the inputs, the captures of the rule. ints: the
// number of inputs. The body is the rule; it takes the result, the seeds and the captures.

namespace stitch {
namespace detail {
namespace {

using Rule = std::function<Values(const Value& result, const Values& seeds)>;

extern const Primitive kCustomVjp;

bool is_reverse(const Primitive& op) { return &op == &kCustomVjp; }

Type infer_custom(const Application& op) {
  const auto count = static_cast<std::size_t>(op.integer(0));
  if (count >= op.input_count()) op.fail("an operand is missing");
  if (op.attributes().bodies.size() != 1) op.fail("it takes one body");
  const std::vector<Type> operands = operand_types(op, 0);
  const std::span<const Type> value = std::span(operands).first(1);
  const std::span<const Type> inputs = std::span(operands).subspan(1, count);

  std::vector<Type> arguments = {operands[0]};
  append(arguments, is_reverse(op.op()) ? value : inputs);
  append(arguments, std::span(operands).subspan(1 + count));
  const Subgraph& rule = checked_body(op, 0, arguments);
  if (!std::ranges::equal(types_of(rule.results), is_reverse(op.op()) ? inputs : value, fits)) {
    op.fail_shape("the rule gives other types than those of the derivatives");
  }
  return op.type(0);
}

Value mark(const Primitive& op, const Value& value, const Values& inputs, const Rule& rule) {
  const Values alone = {value};
  const Values& from = is_reverse(op) ? alone : inputs;
  const Values& to = is_reverse(op) ? inputs : alone;
  Trace trace(value.graph(), types_of(joined(alone, from)));
  trace.results = rule(trace.parameters[0], part_of(trace.parameters, 1));
  require_derivatives(op.name, trace.results, to);
  for (std::size_t i = 0; i < to.size(); ++i) trace.results[i] = or_zero(trace.results[i], to[i]);
  require_no_assignment(op.name, trace, "assign outside the rule");

  const Closure closure = close(op.name, {&trace, 1});
  return apply_op(op, joined(Values{value}, inputs, closure.captures),
                  with({.ints = {std::ssize(inputs)}, .bodies = closure.bodies}));
}

class CustomNode {
 public:
  explicit CustomNode(const Operation& op)
      : result_(op.output), inputs_(part_of(inputs_of(op.node()), 1, op.integer(0))) {}

  [[nodiscard]] const Values& inputs() const { return inputs_; }

  [[nodiscard]] DerivativeRule rule() const {
    const Node& node = node_of(result_);
    const auto build = [this, &node](const Values& seeds) {
      const Values captures = part_of(inputs_of(node), 1 + inputs_.size());
      const Values all_seeds = is_reverse(*node.op) ? seeds : or_zeros(seeds, inputs_);
      return inline_body(*node.attributes->bodies[0], result_.graph(),
                         joined(Values{result_}, all_seeds, captures));
    };
    return {describe(node), build};
  }

  // A run that overrides the marked value cuts it off from the inputs. A fed leaf is no such case.
  [[nodiscard]] Value gated_by_value(const Value& derivative) const {
    const Node* value = value_behind(node_of(result_).input(0));
    const bool is_kept = derivative.empty() || value == nullptr || value->op->role == Role::kLeaf ||
                         std::ranges::count(nodes_of(inputs_), value) > 0;
    return is_kept ? derivative : gated(derivative, *value);
  }

 private:
  Value result_;
  Values inputs_;
};

Value custom_tangent(const JvpContext& op) {
  const CustomNode custom(op);
  const Values tangents = part_of(op.tangents, 1, custom.inputs().size());
  if (without_holes(tangents).empty()) return {};
  if (!is_reverse(*op.node().op)) return custom.gated_by_value(custom.rule().tangents(tangents)[0]);
  const auto seeds = op.masked_tangents.subspan(1, tangents.size());
  return custom.gated_by_value(custom.rule().transposed({op.output}, seeds)[0].value);
}

std::vector<Masked> custom_cotangents(const VjpContext& op) {
  const CustomNode custom(op);
  Values wanted = custom.inputs();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!op.is_wanted[1 + i]) wanted[i] = {};
  }
  std::vector<Masked> cotangents(op.is_wanted.size());
  // Only what the rule does not list can move the value, and that is refused further on.
  if (op.is_wanted[0]) cotangents[0] = op.masked_cotangents[0];
  if (without_holes(wanted).empty()) return cotangents;

  const std::vector<Masked> found = is_reverse(*op.node().op)
                                        ? custom.rule().cotangents(op.masked_cotangents)
                                        : custom.rule().transposed(wanted, op.masked_cotangents);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].empty() || found[i].value.empty()) continue;
    cotangents[1 + i] = {custom.gated_by_value(conform(found[i].value, wanted[i])),
                         found[i].is_live};
  }
  return cotangents;
}

Value batch_custom(const BatchContext& op) {
  Values inputs(op.integer(0));
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = op.batched(1 + i);
  const Values captures = part_of(op.operands, 1 + inputs.size());
  return mark(*op.node().op, op.batched(0), inputs, [&](const Value& result, const Values& seeds) {
    return batch_all(*op.node().attributes->bodies[0], joined(Values{result}, seeds, captures),
                     op.batch_size);
  });
}

const Primitive kCustomJvp({
    .name = "custom_jvp",
    .role = Role::kIdentity,
    .infer = infer_custom,
    .jvp = custom_tangent,
    .batch = batch_custom,
    .tuple = {.masked_vjp = custom_cotangents},
});

const Primitive kCustomVjp({
    .name = "custom_vjp",
    .role = Role::kIdentity,
    .infer = infer_custom,
    .jvp = custom_tangent,
    .batch = batch_custom,
    .tuple = {.masked_vjp = custom_cotangents},
});

Value mark_checked(const Primitive& op, const Operand& value, const ValueList& inputs,
                   const Rule& rule) {
  const CallSite site(value);
  const Value& marked = require_value(op.name, value);
  require_differentiable(op.name, joined(Values{marked}, inputs.values()), marked);
  return mark(op, cut_off_from(marked, inputs.values()), inputs.values(), rule);
}

}  // namespace
}  // namespace detail

using namespace detail;

Value custom_jvp(const Operand& value, const ValueList& inputs,
                 const std::function<Value(const Value&, const Values&)>& rule) {
  return mark_checked(kCustomJvp, value, inputs, [&](const Value& result, const Values& tangents) {
    return Values{call_user("custom_jvp", rule, result, tangents)};
  });
}

Value custom_vjp(const Operand& value, const ValueList& inputs,
                 const std::function<Values(const Value&, const Value&)>& rule) {
  return mark_checked(kCustomVjp, value, inputs, [&](const Value& result, const Values& cotangent) {
    return call_user("custom_vjp", rule, result, cotangent[0]);
  });
}

}  // namespace stitch
