#include "gradients/src/reverse.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <ranges>

#include "gradients/src/moved_masks.h"
#include "gradients/src/pinned.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

void Reverse::add(const Node& node, const Derivative& cotangent) {
  if (cotangent.value.empty() || !activity_.is_active(node)) return;
  cotangents_[node] = masks_.sum(cotangents_[node], cotangent);
}

void Reverse::sweep() {
  for (const Node* node : activity_.nodes() | std::views::reverse) {
    if (observer_ != nullptr) observer_->on_node(*node);
    if (node->type->is_tuple) {
      if (auto entry = tuple_cotangents_.extract(node))
        pull_results(*node, std::move(entry.mapped()));
      continue;
    }
    Derivative& total = cotangents_[*node];
    if (const auto cuts = cuts_.extract(node)) {
      const bool is_all_live = !total.value.empty() && total.mask == nullptr;
      const bool keep_mask = wants_mask(*node) && !is_all_live;
      total = masks_.sum(total, cotangent_from_cuts(cuts.mapped(), masks_, keep_mask));
    }
    if (!total.value.empty() && activity_.has_active_operand(*node)) {
      pull(*node, {gated(total.value, *node), total.mask, total.is_clean});
    }
    if (const auto term = final_terms_.extract(node)) total = masks_.sum(total, term.mapped());
  }
  pull_pinned_factors();
}

void Reverse::pull(const Node& node, const Derivative& cotangent) {
  if (node.is(kElement)) {
    std::vector<Derivative>& elements = tuple_cotangents_[node.inputs[0]];
    elements.resize(node.input(0).type->elements.size());
    Derivative& total = elements[node.ints()[0]];
    total = masks_.sum(total, cotangent);
  } else if (is_gate(node)) {
    add(node.input(0), {apply_op(*node.op, {cotangent.value, value_of(node.input(1))}),
                        cotangent.mask, cotangent.is_clean});
  } else if (is_pin(node)) {
    pull_pin(node, cotangent);
  } else if (passes_derivatives(node)) {
    add(node.input(0), cotangent);
  } else if (activity_.is_round_trip(node)) {
    add(node.input(0).input(0), {gated(cotangent.value, node.input(0)), cotangent.mask});
  } else if (const std::optional<SmoothForm> form = form_of(node)) {
    pull_form(*form, cotangent);
  } else if (node.op->tuple.masked_vjp != nullptr) {
    pull_results(node, {cotangent});
  } else if (node.op->role == Role::kElementwise) {
    pull_elementwise(node, cotangent);
  } else if (node.op->role == Role::kMovement) {
    pull_movement(node, cotangent);
  } else {
    pull_general(node, cotangent);
  }
}

// A rule may use the op's result, as that of exp does. If the node is also a parameter, moving it
// must not move its own slope, so the rule gets a twin, which the planner merges with it again.
Value Reverse::subject_of_rule(const Node& node) const {
  return activity_.is_input(node) ? apply_op(*node.op, inputs_of(node), node.attributes)
                                  : value_of(node);
}

void Reverse::pull_elementwise(const Node& node, const Derivative& cotangent) {
  const Operation op{subject_of_rule(node)};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    const Node& operand = node.input(i);
    const Partial partial = node.op->elementwise.partial(op, static_cast<int>(i));
    const bool is_curved = !partial.factor.empty();
    Derivative term{scaled(is_curved ? observed(cotangent.value) : cotangent.value, partial),
                    cotangent.mask, cotangent.is_clean && !is_curved && partial.condition.empty()};
    if (!partial.condition.empty()) {
      term.mask = masks_.narrowed(term.mask, partial.condition, partial.when);
    }
    if (operand.dtype() != node.dtype()) term.value = cast(term.value, operand.dtype());
    if (is_curved && observer_ != nullptr) observer_->on_contribution(operand, term);
    add(operand, masks_.unbroadcast(term, operand.shape(), wants_mask(operand)));
  }
}

void Reverse::pull_movement(const Node& node, const Derivative& cotangent) {
  const Node& first = node.input(0);
  if (is_cut(node)) return cuts_[&first].push_back({&node, cotangent});
  if (node.is(kBroadcast)) {
    const bool keep_mask = wants_mask(first);
    return add(first, masks_.unbroadcast(cotangent, first.shape(), keep_mask));
  }
  const auto [values, is_live] = exported(cotangent);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    const bool keep_mask = wants_mask(node.input(i));
    add(node.input(i), {node.op->transpose({value_of(node)}, values, i),
                        keep_mask ? masks_.of(mask_of_operand(node, i, is_live)) : nullptr, true});
  }
}

void Reverse::pull_general(const Node& node, const Derivative& cotangent) {
  if (node.op->transpose == nullptr) {
    const std::array seeds = {
        Derivative{observed(cotangent.value), cotangent.mask, cotangent.is_clean}};
    pull_through_jvp(node, seeds);
    return;
  }
  const auto [clean, is_live] = exported(cotangent);
  const Value values = observed(clean);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    const Node& operand = node.input(i);
    Operation op{value_of(node)};
    const Mask* mask = cotangent.mask;
    if (mask != nullptr && node.op->coupled != nullptr) {
      op.output = without_dead_factors(node, Rules::kResult, is_live, i);
      mask = masks_.of(coupled_mask(node, Rules::kResult, is_live, i));
    } else if (node.op->role != Role::kIdentity) {
      mask = masks_.anywhere(mask);
    }
    if (wants_mask(operand)) {
      mask = masks_.unless_empty(mask, values, operand.shape());
    }
    contribute(operand, {node.op->transpose(op, values, i), mask, cotangent.mask == nullptr});
  }
}

std::optional<SmoothForm> Reverse::form_of(const Node& node) const {
  if (activity_.powers().has_smooth_form(node)) return activity_.powers().smooth_form(node);
  return observer_ == nullptr ? std::nullopt : observer_->form_of(node);
}

void Reverse::pull_form(const SmoothForm& form, const Derivative& cotangent) {
  std::vector<const Node*> inputs;
  for (std::size_t i = 0; i < form.sources.size(); ++i) {
    if (activity_.is_active(*form.sources[i])) inputs.push_back(&node_of(form.stand_ins[i]));
  }
  const Activity inner(std::array{&node_of(form.result)}, inputs);
  Reverse reverse(inner, masks_, observer_);
  reverse.is_inner_ = true;
  reverse.add(node_of(form.result), cotangent);
  reverse.sweep();
  for (std::size_t i = 0; i < form.sources.size(); ++i) {
    add(*form.sources[i], reverse.cotangent(node_of(form.stand_ins[i])));
  }
}

void Reverse::pull_pin(const Node& node, const Derivative& cotangent) {
  if (is_pinned_factor(node) && observer_ == nullptr) {
    return pinned_factors_[root_of(node).id].push_back({&node, cotangent});
  }
  const PinnedDerivative derivative(node, activity_);
  const std::vector<Value> terms =
      derivative.cotangents({observed(cotangent.value), cotangent.mask});
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (terms[i].empty()) continue;
    const Node& input = node_of(derivative.inputs()[i]);
    const Derivative term{terms[i], masks_.anywhere(cotangent.mask)};
    if (activity_.has_active_operand(input)) {
      final_terms_[&input] = masks_.sum(final_terms_[&input], term);
    } else {
      contribute(input, term);
    }
  }
}

void Reverse::pull_pinned_factors() {
  for (const auto& [root, pins] : std::exchange(pinned_factors_, {})) {
    PinnedFactors& factors = PinnedFactors::of(*pins[0].pin, activity_);
    for (const PinCotangent& factor : pins) factors.inputs_with(*factor.pin);
    const Values inputs = factors.inputs_with(*pins[0].pin);
    const Values terms = pull_through_factors(pins, inputs);
    for (std::size_t i = 0; i < terms.size(); ++i) add(node_of(inputs[i]), {terms[i]});
  }
}

void Reverse::pull_results(const Node& node, std::vector<Derivative> elements) {
  std::vector<Value> values(elements.size());
  std::vector<Masked> seeds(elements.size());
  // The op as a whole is dead where all its results are.
  Derivative liveness;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].value.empty()) continue;
    seeds[i] = exported(elements[i]);
    values[i] = elements[i].value = seeds[i].value = observed(seeds[i].value);
    elements[i].is_clean = true;
    liveness = masks_.sum(
        liveness, {literal(values[i], 0, DType::kFloat64), masks_.anywhere(elements[i].mask)});
  }
  const TupleRules& rules = node.op->tuple;
  if (rules.vjp == nullptr && rules.masked_vjp == nullptr) return pull_through_jvp(node, elements);

  VjpContext context{{subject_of_rule(node)}, values, seeds};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    context.is_wanted.push_back(activity_.is_active(node, i));
    context.wants_mask.push_back(wants_mask(node.input(i)));
  }
  std::vector<Masked> terms =
      rules.vjp != nullptr ? without_masks(rules.vjp(context)) : rules.masked_vjp(context);
  Value all_seeds;
  for (const Value& seed : without_holes(values)) {
    all_seeds = plus(all_seeds, cast(sum(seed), DType::kFloat64));
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!context.is_wanted[i] || terms[i].value.empty()) continue;
    terms[i].value = apply_op(kSeedGate, {terms[i].value, all_seeds});
    contribute(node.input(i), terms[i].is_live.empty() ? Derivative{terms[i].value, liveness.mask}
                                                       : masks_.imported(terms[i]));
  }
}

void Reverse::pull_through_jvp(const Node& node, std::span<const Derivative> cotangents) {
  // The jvp is linear in its tangents, so any new nodes of the right type can stand for them.
  std::vector<Value> tangents(node.inputs.size());
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (activity_.is_active(node, i))
      tangents[i] = apply_op(kStopGradient, {value_of(node.input(i))});
  }
  if (node.op->jvp == nullptr && node.op->tuple.jvp == nullptr) throw_not_differentiable(node);
  const JvpContext context{{subject_of_rule(node)}, tangents};
  const std::vector<Value> results =
      node.op->jvp != nullptr ? std::vector{node.op->jvp(context)} : node.op->tuple.jvp(context);

  const Activity linear(nodes_of(without_holes(results)), nodes_of(without_holes(tangents)));
  Reverse transposed(linear, masks_);
  transposed.is_inner_ = true;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty() || cotangents[i].value.empty()) continue;
    transposed.add(node_of(results[i]),
                   masks_.unbroadcast(cotangents[i], results[i].shape(), true));
  }
  transposed.sweep();

  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (tangents[i].empty()) continue;
    Derivative term = transposed.cotangent(node_of(tangents[i]));
    if (term.mask == nullptr && results.size() == 1)
      term.mask = masks_.anywhere(cotangents[0].mask);
    contribute(node.input(i), term);
  }
}

Value Reverse::observed(const Value& cotangent) {
  if (observer_ == nullptr) return cotangent;
  Value held = apply_op(kIdentity, {cotangent});
  observer_->on_cotangent(node_of(held));
  return held;
}

void Reverse::contribute(const Node& operand, const Derivative& contribution) {
  if (contribution.value.empty()) return;
  if (observer_ != nullptr) observer_->on_contribution(operand, contribution);
  add(operand, contribution);
}

std::vector<Masked> pull_back_masked(std::span<const Value> outputs, std::span<const Value> inputs,
                                     std::span<const Masked> cotangents) {
  const InternalNodes internal;
  const Activity activity(nodes_of(outputs), nodes_of(inputs));
  Masks masks;
  Reverse reverse(activity, masks);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    reverse.add(node_of(outputs[i]), masks.imported(cotangents[i]));
  }
  reverse.sweep();

  std::vector<Masked> results(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Derivative& total = reverse.cotangent(node_of(inputs[i]));
    if (total.value.empty()) continue;
    results[i] = exported(total);
    results[i].value = conform(results[i].value, inputs[i]);
  }
  return results;
}

std::vector<Value> pull_back(std::span<const Value> outputs, std::span<const Value> inputs,
                             std::span<const Value> cotangents) {
  return values_of(pull_back_masked(outputs, inputs, without_masks(cotangents)));
}

}  // namespace stitch::detail
