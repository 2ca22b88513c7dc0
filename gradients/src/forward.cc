#include "gradients/src/forward.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <algorithm>

#include "gradients/src/moved_masks.h"
#include "gradients/src/pinned.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

thread_local int callers_tangents_depth = 0;

}  // namespace

CallersTangents::CallersTangents() { ++callers_tangents_depth; }
CallersTangents::~CallersTangents() { --callers_tangents_depth; }
bool CallersTangents::is_active() { return callers_tangents_depth > 0; }

Derivative as_tangent_of(const Node& node, Derivative flow) {
  Value& value = flow.value;
  if (value.empty()) return {};
  if (value.dtype() != node.dtype()) value = cast(value, node.dtype());
  value = gated(conform(value, ValueAccess::value(value, node)), node);
  return flow;
}

void Forward::seed(const Node& input, const Derivative& tangent) {
  tangents_[input] = masks_.sum(tangents_[input], tangent);
  seeds_[input] = unmasked(tangents_[input]);
}

void Forward::sweep() {
  for (const Node* node : activity_.nodes()) push(*node);
}

void Forward::push(const Node& node) {
  Derivative flow;
  if (node.is(kElement)) {
    flow = through_element(node);
  } else if (is_pin(node)) {
    flow = through_pin(node);
  } else if (activity_.powers().has_smooth_form(node)) {
    flow = through_smooth_form(node);
  } else if (node.op->role == Role::kElementwise) {
    flow = through_elementwise(node);
  } else {
    flow = through_rule(node);
  }
  if (!flow.value.empty()) tangents_[node] = masks_.sum(tangents_[node], as_tangent_of(node, flow));
}

Derivative Forward::through_elementwise(const Node& node) const {
  if (activity_.is_round_trip(node)) {
    Derivative inner = tangent(node.input(0).input(0));
    if (!inner.value.empty()) inner.value = gated(inner.value, node.input(0));
    return inner;
  }
  Derivative total;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    Derivative term = tangent(node.input(i));
    if (term.value.empty() || !is_differentiable_edge(node, i)) continue;
    const Partial partial =
        node.op->elementwise.partial({ValueAccess::value(term.value, node)}, static_cast<int>(i));
    term.value = scaled(term.value, partial);
    term.is_clean = term.is_clean && partial.factor.empty();
    if (!partial.condition.empty() && !is_in_rule_) {
      term = {term.value, masks_.narrowed(term.mask, partial.condition, partial.when)};
    } else if (!partial.condition.empty()) {
      term.value =
          unmasked({term.value, masks_.narrowed(nullptr, partial.condition, partial.when)});
    }
    total = masks_.sum(total, term);
  }
  return total;
}

Derivative Forward::through_smooth_form(const Node& node) const {
  const auto stands_still = [&](const Node* input) { return tangent(*input).value.empty(); };
  if (std::ranges::all_of(node.inputs, stands_still)) return {};
  const SmoothForm form = activity_.powers().smooth_form(node);
  const Activity inner(std::array{&node_of(form.result)}, nodes_of(form.stand_ins));
  Forward forward(inner, masks_, is_in_rule_);
  for (std::size_t i = 0; i < form.sources.size(); ++i) {
    forward.tangents_[node_of(form.stand_ins[i])] = tangent(*form.sources[i]);
  }
  forward.sweep();
  return forward.tangent(node_of(form.result));
}

Derivative Forward::through_element(const Node& node) const {
  const auto found = tuple_tangents_.find(node.inputs[0]);
  if (found == tuple_tangents_.end() || !is_floating(node.dtype())) return {};
  return masks_.imported(found->second[node.ints()[0]]);
}

Derivative Forward::through_pin(const Node& node) const {
  const PinnedDerivative derivative(node, activity_);
  const auto seed_of = [&](const Value& input) { return seeds_.get(node_of(input)); };
  return {derivative.tangent(transformed(derivative.inputs(), seed_of))};
}

Derivative Forward::through_product(const Node& node, std::span<const Masked> tangents) const {
  Derivative total;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const auto& [value, is_live] = tangents[i];
    if (value.empty()) continue;
    std::vector<Value> alone(tangents.size());
    alone[i] = value;
    // A factor that is NaN makes the product itself NaN, so only a rule has dead ones to drop.
    const Value product = is_in_rule_ && !is_live.empty()
                              ? without_dead_factors(node, i, is_live, i)
                              : value_of(node);
    const Mask* mask = masks_.of(coupled_mask(node, i, is_live, Rules::kResult));
    total = masks_.sum(total, {node.op->jvp({{product}, alone}),
                               masks_.unless_empty(mask, value, node.shape()), is_live.empty()});
  }
  return total;
}

Derivative Forward::through_rule(const Node& node) {
  if (passes_derivatives(node)) {
    Derivative same = is_differentiable_edge(node, 0) ? tangent(node.input(0)) : Derivative();
    if (is_gate(node) && !same.value.empty()) {
      same.value = apply_op(*node.op, {same.value, value_of(node.input(1))});
    }
    return same;
  }
  std::vector<Masked> tangents;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (tangent(node.input(i)).value.empty() || !is_differentiable_edge(node, i)) continue;
    tangents.resize(node.inputs.size());
    tangents[i] = exported(tangent(node.input(i)));
  }
  if (tangents.empty()) return {};
  if (node.op->coupled != nullptr) return through_product(node, tangents);

  const std::vector<Value> values = values_of(tangents);
  const JvpContext context{{value_of(node)}, values, tangents};
  const TupleRules& rules = node.op->tuple;
  if (node.op->role == Role::kMovement) {
    return {node.op->jvp(context), masks_.of(mask_of_result(node, tangents)), true};
  }
  if (node.op->jvp != nullptr) return {node.op->jvp(context)};
  if (rules.jvp == nullptr && rules.masked_jvp == nullptr) throw_not_differentiable(node);
  std::vector<Masked> results =
      rules.jvp != nullptr ? without_masks(rules.jvp(context)) : rules.masked_jvp(context);
  if (!node.type->is_tuple) return masks_.imported(results[0]);
  tuple_tangents_[&node] = std::move(results);
  return {};
}

std::vector<Masked> push_forward_masked(std::span<const Value> outputs,
                                        std::span<const Value> inputs,
                                        std::span<const Masked> tangents, bool is_in_rule) {
  const InternalNodes internal;
  std::vector<const Node*> moving;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].value.empty()) moving.push_back(&node_of(inputs[i]));
  }
  const Activity activity(nodes_of(outputs), moving);
  Masks masks;
  Forward forward(activity, masks, is_in_rule);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].value.empty()) forward.seed(node_of(inputs[i]), masks.imported(tangents[i]));
  }
  forward.sweep();
  return transformed(
      outputs, [&](const Value& output) { return exported(forward.tangent(node_of(output))); });
}

std::vector<Value> push_forward(std::span<const Value> outputs, std::span<const Value> inputs,
                                std::span<const Value> tangents) {
  return values_of(push_forward_masked(outputs, inputs, without_masks(tangents)));
}

}  // namespace stitch::detail
