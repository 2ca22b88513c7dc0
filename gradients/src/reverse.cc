#include "gradients/src/reverse.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <ranges>

#include "gradients/src/pinned.h"
#include "gradients/src/sparse_sum.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

std::vector<Masked> apply_vjp(const TupleRules& rules, const VjpContext& op) {
  return rules.vjp != nullptr ? without_masks(rules.vjp(op)) : rules.masked_vjp(op);
}

}  // namespace

void Reverse::add(const Node& node, const Cotangent& cotangent) {
  if (cotangent.value.empty() || !activity_.is_active(node)) return;
  if (cotangent.mask == nullptr && is_sparse(cotangent.value)) {
    sparse_terms_[&node].push_back(cotangent.value);
  } else {
    cotangents_[node] = masks_.sum(cotangents_[node], cotangent);
  }
}

void Reverse::sweep() {
  for (const Node* node : activity_.nodes() | std::views::reverse) {
    if (node->type->is_tuple) {
      pull_tuple(*node);
      continue;
    }
    Cotangent& total = cotangents_[*node];
    if (const auto terms = sparse_terms_.extract(node)) {
      total = masks_.sum(total, {sparse_sum(terms.mapped())});
    }
    if (!total.value.empty() && activity_.has_active_operand(*node)) {
      pull(*node, {gated(total.value, *node), total.mask});
    }
    if (const auto term = final_terms_.extract(node)) total = masks_.sum(total, term.mapped());
  }
}

void Reverse::pull(const Node& node, const Cotangent& cotangent) {
  if (node.is(kElement)) {
    std::vector<Cotangent>& elements = tuple_cotangents_[node.inputs[0]];
    elements.resize(node.input(0).type->elements.size());
    Cotangent& total = elements[node.ints()[0]];
    total = masks_.sum(total, cotangent);
  } else if (is_gate(node)) {
    add(node.input(0),
        {apply_op(*node.op, {cotangent.value, value_of(node.input(1))}), cotangent.mask});
  } else if (is_pin(node)) {
    pull_pin(node, cotangent);
  } else if (passes_derivatives(node)) {
    add(node.input(0), cotangent);
  } else if (activity_.is_round_trip(node)) {
    add(node.input(0).input(0), {gated(cotangent.value, node.input(0)), cotangent.mask});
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

void Reverse::pull_elementwise(const Node& node, const Cotangent& cotangent) {
  const Operation op{subject_of_rule(node)};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    const Node& operand = node.input(i);
    const Partial partial = node.op->elementwise.partial(op, static_cast<int>(i));
    const bool is_curved = !partial.factor.empty();
    Cotangent term{scaled(is_curved ? observed(cotangent.value) : cotangent.value, partial),
                   cotangent.mask};
    if (!partial.condition.empty()) {
      term.mask = masks_.narrowed(term.mask, partial.condition, partial.when);
    }
    if (operand.dtype() != node.dtype()) term.value = cast(term.value, operand.dtype());
    if (is_curved && observer_ != nullptr) observer_->on_contribution(operand, term);
    add(operand, masks_.unbroadcast(term, operand.shape(), activity_.has_active_operand(operand)));
  }
}

// A mask moves as the elements do, so the op's own transpose rule also finds the operand's mask.
void Reverse::pull_movement(const Node& node, const Cotangent& cotangent) {
  const Operation op{ValueAccess::value(cotangent.value, node)};
  const Mask* mask = cotangent.mask;
  const Value values = unmasked(cotangent);
  // Events that a cut drops are dead too. On static axes the masks would cost indexing its sparse
  // gradients.
  const bool is_cut = (node.is(kGather) || node.is(kSlice)) &&
                      node.input(0).shape()[static_cast<int>(node.ints()[0])] == kDynamic;
  if (is_cut && mask == nullptr) mask = masks_.narrowed(nullptr, literal(values, 1, DType::kBool));
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    Cotangent term{node.op->transpose(op, values, i)};
    if (mask != nullptr && activity_.has_active_operand(node.input(i))) {
      term.mask = mask;
      if (is_cut || !mask->is_live.shape().is_scalar()) {
        const Value counts = conform(cast(mask->is_live, node.dtype()), values);
        term.mask = masks_.narrowed(nullptr, node.op->transpose(op, counts, i) > 0);
      }
    }
    add(node.input(i), term);
  }
}

void Reverse::pull_general(const Node& node, const Cotangent& cotangent) {
  if (node.op->transpose == nullptr) {
    const std::array seeds = {Cotangent{observed(cotangent.value), cotangent.mask}};
    pull_through_jvp(node, seeds);
    return;
  }
  const Value values = observed(unmasked(cotangent));
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    contribute(node.input(i),
               {node.op->transpose({value_of(node)}, values, i), masks_.anywhere(cotangent.mask)});
  }
}

void Reverse::pull_pin(const Node& node, const Cotangent& cotangent) {
  const PinnedDerivative derivative(node, activity_);
  const std::vector<Value> terms =
      derivative.cotangents({observed(cotangent.value), cotangent.mask});
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (terms[i].empty()) continue;
    const Node& input = node_of(derivative.inputs()[i]);
    const Cotangent term{terms[i], masks_.anywhere(cotangent.mask)};
    if (activity_.has_active_operand(input)) {
      final_terms_[&input] = masks_.sum(final_terms_[&input], term);
    } else {
      contribute(input, term);
    }
  }
}

void Reverse::pull_tuple(const Node& node) {
  const auto entry = tuple_cotangents_.extract(&node);
  if (!entry) return;
  std::vector<Cotangent>& elements = entry.mapped();
  std::vector<Value> values(elements.size());
  std::vector<Masked> seeds(elements.size());
  // The op as a whole is dead where all its results are.
  Cotangent liveness;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].value.empty()) continue;
    seeds[i] = exported(elements[i]);
    values[i] = elements[i].value = seeds[i].value = observed(seeds[i].value);
    liveness = masks_.sum(
        liveness, {literal(values[i], 0, DType::kFloat64), masks_.anywhere(elements[i].mask)});
  }
  if (node.op->tuple.vjp == nullptr && node.op->tuple.masked_vjp == nullptr) {
    pull_through_jvp(node, elements);
    return;
  }

  VjpContext context{{value_of(node)}, values, seeds};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    context.is_wanted.push_back(activity_.is_active(node, i));
    context.wants_mask.push_back(activity_.has_active_operand(node.input(i)));
  }
  std::vector<Masked> terms = apply_vjp(node.op->tuple, context);
  Value all_seeds;
  for (const Value& seed : values) {
    if (seed.empty()) continue;
    const Value total = cast(sum(seed), DType::kFloat64);
    all_seeds = all_seeds.empty() ? total : all_seeds + total;
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!context.is_wanted[i] || terms[i].value.empty()) continue;
    terms[i].value = apply_op(kSeedGate, {terms[i].value, all_seeds});
    contribute(node.input(i), terms[i].is_live.empty() ? Cotangent{terms[i].value, liveness.mask}
                                                       : masks_.imported(terms[i]));
  }
}

void Reverse::pull_through_jvp(const Node& node, std::span<const Cotangent> cotangents) {
  // The jvp is linear in its tangents, so any new nodes of the right type can stand for them.
  std::vector<Value> tangents(node.inputs.size());
  std::vector<const Node*> inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!activity_.is_active(node, i)) continue;
    tangents[i] = apply_op(kStopGradient, {value_of(node.input(i))});
    inputs.push_back(&node_of(tangents[i]));
  }
  if (node.op->jvp == nullptr && node.op->tuple.jvp == nullptr) throw_not_differentiable(node);
  const JvpContext context{{subject_of_rule(node)}, tangents};
  const std::vector<Value> results =
      node.op->jvp != nullptr ? std::vector{node.op->jvp(context)} : node.op->tuple.jvp(context);

  std::vector<const Node*> outputs;
  for (const Value& result : results) {
    if (!result.empty()) outputs.push_back(&node_of(result));
  }
  const Activity linear(outputs, inputs);
  Reverse transposed(linear, masks_);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty() || cotangents[i].value.empty()) continue;
    transposed.add(node_of(results[i]),
                   masks_.unbroadcast(cotangents[i], results[i].shape(), true));
  }
  transposed.sweep();

  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (tangents[i].empty()) continue;
    Cotangent term = transposed.cotangent(node_of(tangents[i]));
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

void Reverse::contribute(const Node& operand, const Cotangent& contribution) {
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
    const Cotangent& total = reverse.cotangent(node_of(inputs[i]));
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
