#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/control/custom_derivatives.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/body_types.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "control/src/user_rules/derivative_rule.h"
#include "gradients/src/activity.h"
#include "gradients/src/analysis/twins.h"
#include "gradients/src/arguments.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "graph/src/lists.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

// A custom derivative is a marker, so the planner drops it and fuses the value like any other.
// Operands: the value, cut off from derivatives, the inputs, the captures of the rule. ints: the
// number of inputs. The body is the rule; it takes the result, the seeds and the captures.
//
// A custom derivative leads to the inputs that it lists. If its value depends on a parameter by
// another way, that part of the derivative is unknown, and must not pass for zero.

namespace stitch {
namespace detail {
namespace {

// Transforms put nodes of their own in front of the one that the user knows.
const Node& as_user_knows(const Node& node) {
  return node.is_internal && node.is(kIdentity) ? as_user_knows(node.input(0)) : node;
}

// The first few variables and placeholders that a derivative of `value` leads to.
std::string origins_of(const Node& value) {
  constexpr std::size_t kMaxCount = 3;
  std::vector<std::string> origins;
  for (const Node* node : ancestors(std::array{&value}, is_differentiable_edge)) {
    if (node->op->role != Role::kLeaf || is_fixed(*node)) continue;
    origins.push_back(origins.size() < kMaxCount ? describe(*node) : "others");
    if (origins.size() > kMaxCount) break;
  }
  return fmt::format("{}", fmt::join(origins, " and "));
}

[[noreturn]] void throw_unlisted(const Node& marker, std::size_t operand) {
  const Node& source = as_user_knows(marker.input(operand));
  const Node& stopped = marker.input(0);
  if (stopped.is(kStopGradient) && &source == &as_user_knows(stopped.input(0))) {
    reject<GraphError>(
        "the value of a custom derivative is not computed from its inputs, but from {}; compute it "
        "from the inputs, list what it is computed from, or wrap it in stop_gradient() if the rule "
        "gives its whole derivative",
        origins_of(source));
  }
  reject<GraphError>(
      "the value of a custom derivative depends on {}, which is not among its inputs; list it, or "
      "wrap the value in stop_gradient() if the rule gives its whole derivative",
      describe(source));
}

// Operand 0, which has no derivative. The others are what it depends on beside the listed inputs.
const Primitive kUnlisted({
    .name = "unlisted_inputs",
    .role = Role::kIdentity,
    .infer = [](const Application& op) { return op.type(0); },
    .jvp = [](const JvpContext& op) -> Value {
      const auto moving = std::ranges::find_if_not(op.tangents, &Value::empty);
      throw_unlisted(op.node(), moving - op.tangents.begin());
    },
    .transpose = [](const Operation& op, const Value&, std::size_t operand) -> Value {
      throw_unlisted(op.node(), operand);
    },
    .batch =
        [](const BatchContext& op) {
          return apply_op(*op.node().op, joined(Values{op.batched(0)}, op.operands.subspan(1)));
        },
});

// The last nodes on the ways to `value` that owe nothing to `inputs`. Steps without a derivative
// count as ways, since a bisection reads its equation through comparisons alone.
Values other_sources(const Value& value, const Values& inputs) {
  NodeMap<bool> is_listed;
  const auto is_read = [&](const Node& node, std::size_t operand) {
    if (operand == 0) {
      is_listed[node] = std::ranges::any_of(inputs, [&](const Value& input) {
        std::vector<const Node*> copies;
        return are_twins(node, node_of(input), copies);
      });
    }
    const bool is_named_only =
        passes_derivatives(node) && operand >= node.op->differentiable_operands;
    return !is_listed.get(node) && !is_named_only && !node.is(kSize);
  };
  for (const Value& input : inputs) is_listed[node_of(input)] = true;

  NodeMap<bool> follows_inputs;
  NodeMap<bool> is_found;
  Values sources;
  const auto add_source = [&](const Node& node) {
    if (follows_inputs.get(node) || is_fixed(node) || std::exchange(is_found[node], true)) return;
    if (is_floating(node.dtype())) sources.push_back(value_of(node));
  };
  for (const Node* node : ancestors(std::array{&node_of(value)}, is_read)) {
    std::vector<const Node*> operands;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (is_read(*node, i)) operands.push_back(node->inputs[i]);
    }
    const auto follows = [&](const Node* operand) { return follows_inputs.get(*operand); };
    follows_inputs[*node] = is_listed.get(*node) || std::ranges::any_of(operands, follows);
    if (!follows_inputs.get(*node)) continue;
    for (const Node* operand : operands) add_source(*operand);
  }
  add_source(node_of(value));
  return sources;
}

/// `value` as a constant for derivatives through `inputs`, and as an error for those by any other
/// way.
Value cut_off_from(const Value& value, const Values& inputs) {
  const Values sources = other_sources(value, inputs);
  Value stopped = stop_gradient(value);
  return sources.empty() ? stopped : apply_op(kUnlisted, joined(Values{stopped}, sources));
}

/// What `cut_off_from` was given, or null if `cut` has been transformed since.
const Node* value_behind(const Node& cut) {
  const Node& stopped = cut.is(kUnlisted) ? cut.input(0) : cut;
  return stopped.is(kStopGradient) ? stopped.inputs[0] : nullptr;
}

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

Values listed_inputs(const Operation& op) {
  return part_of(inputs_of(op.node()), 1, op.integer(0));
}

DerivativeRule rule_of(const Operation& op) {
  const auto build = [&op](const Values& seeds) {
    const Node& node = op.node();
    const Values captures = part_of(inputs_of(node), 1 + op.integer(0));
    const Values all_seeds = is_reverse(*node.op) ? seeds : or_zeros(seeds, listed_inputs(op));
    return inline_body(*node.attributes->bodies[0], op.output.graph(),
                       joined(Values{op.output}, all_seeds, captures));
  };
  return {describe(op.node()), build};
}

// A run that overrides the marked value cuts it off from the inputs. A fed leaf is no such case.
Value gated_by_value(const Operation& op, const Value& derivative) {
  const Node* value = value_behind(op.node().input(0));
  const bool is_kept = derivative.empty() || value == nullptr || value->op->role == Role::kLeaf ||
                       std::ranges::count(op.node().inputs.subspan(1, op.integer(0)), value) > 0;
  return is_kept ? derivative : gated(derivative, *value);
}

Value custom_tangent(const JvpContext& op) {
  const Values tangents = part_of(op.tangents, 1, op.integer(0));
  if (without_holes(tangents).empty()) return {};
  if (!is_reverse(*op.node().op)) return gated_by_value(op, rule_of(op).tangents(tangents)[0]);
  const auto seeds = op.masked_tangents.subspan(1, tangents.size());
  return gated_by_value(op, rule_of(op).transposed({op.output}, seeds)[0].value);
}

std::vector<Masked> custom_cotangents(const VjpContext& op) {
  const Values wanted = wanted_only(op, listed_inputs(op), 1);
  std::vector<Masked> cotangents(op.is_wanted.size());
  // Only what the rule does not list can move the value, and that is refused further on.
  if (op.is_wanted[0]) cotangents[0] = op.masked_cotangents[0];
  if (without_holes(wanted).empty()) return cotangents;

  const std::vector<Masked> found = is_reverse(*op.node().op)
                                        ? rule_of(op).cotangents(op.masked_cotangents)
                                        : rule_of(op).transposed(wanted, op.masked_cotangents);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].empty() || found[i].value.empty()) continue;
    cotangents[1 + i] = {gated_by_value(op, conform(found[i].value, wanted[i])), found[i].is_live};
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

Rules marker_rules(std::string_view name) {
  return {.name = name,
          .role = Role::kIdentity,
          .infer = infer_custom,
          .jvp = custom_tangent,
          .batch = batch_custom,
          .tuple = {.masked_vjp = custom_cotangents}};
}

const Primitive kCustomJvp(marker_rules("custom_jvp"));
const Primitive kCustomVjp(marker_rules("custom_vjp"));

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
