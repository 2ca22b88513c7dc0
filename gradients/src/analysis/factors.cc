#include "gradients/src/analysis/factors.h"

#include <stitch/ops/arithmetic.h>

#include <cmath>

#include "graph/src/serial_runtime.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// A number beyond these may be there to keep a product from overflowing, and stays where it is.
bool is_moderate(double scale) {
  return scale == 0 || (std::abs(scale) > 1e-30 && std::abs(scale) < 1e30);
}

}  // namespace

Factors::Factors(const Values& inner, const Values& outer) {
  for (const Value& value : inner) facts_[node_of(value)].is_inner = true;
  for (std::size_t i = 0; i < outer.size(); ++i) {
    facts_[node_of(outer[i])].outer.set(i % OuterSet().size());
  }
}

const Factors::Facts& Factors::of(const Value& value) {
  const auto is_new = [&](const Node& user, std::size_t operand) {
    return !is_seen_.get(user.input(operand));
  };
  for (const Node* node : ancestors(std::array{&node_of(value)}, is_new)) add(*node);
  return facts_.get(node_of(value));
}

std::optional<double> Factors::number(const Node& node) const {
  const std::optional<Array>& known = constants_.get(node);
  return known ? std::optional(known->item()) : std::nullopt;
}

void Factors::add(const Node& node) {
  if (std::exchange(is_seen_[node], true)) return;
  Facts& facts = facts_[node];
  const bool is_marked = facts.is_inner || facts.outer.any();
  facts.has_data = node.is(kPlaceholder) || (is_marked && !node.is(kVariable));
  for (const Node* input : node.inputs) {
    const Facts& operand = facts_.get(*input);
    facts.is_inner |= operand.is_inner;
    facts.outer |= operand.outer;
    facts.has_data |= operand.has_data;
  }
  if (!is_marked) fold(node);
  facts.core = twin_[node] = is_marked ? &node : first_twin(node);
  if (is_marked || node.type->is_tuple || node.dtype() != DType::kFloat64) return;
  if (const std::optional<double> known = number(node); known && is_moderate(*known)) {
    facts.scale = *known;
    facts.core = nullptr;
  } else if (!facts.is_mixed()) {
    take_out_numbers(node);
  }
}

void Factors::fold(const Node& node) {
  if (node.type->is_tuple || !node.shape().is_scalar()) return;
  if (node.is(kConstant)) constants_[node] = node.attributes->array;
  if (node.op->role != Role::kElementwise) return;
  std::vector<const Array*> operands;
  for (const Node* input : node.inputs) {
    const std::optional<Array>& known = constants_.get(*input);
    if (!known) return;
    operands.push_back(&*known);
  }
  SerialRuntime runtime;
  constants_[node] = node.op->evaluate({node, operands, runtime});
}

const Node* Factors::first_twin(const Node& node) {
  if (const std::optional<double> known = number(node); known && std::isnormal(*known)) {
    return numbers_.try_emplace({node.dtype(), *known}, &node).first->second;
  }
  if ((node.op->role == Role::kLeaf && !node.is(kConstant)) || !is_pure(node)) return &node;
  const auto operands = transformed(node.inputs, [&](const Node* one) { return twin_.get(*one); });
  std::vector<const Node*>& alike = firsts_[{node.op, operands}];
  for (const Node* other : alike) {
    if (have_same_settings(node.attributes, other->attributes)) return other;
  }
  return alike.emplace_back(&node);
}

void Factors::take_out_numbers(const Node& node) {
  Facts& facts = facts_[node];
  const auto become = [&](const Node& operand, double factor) {
    const Facts& other = facts_.get(operand);
    if (!is_moderate(factor * other.scale)) return;
    facts.scale = factor * other.scale;
    facts.core = other.core;
  };
  if (node.is(kNegate)) become(node.input(0), -1);
  if (const auto choice = node.is(kSelect) ? number(node.input(0)) : std::nullopt) {
    become(node.input(*choice != 0 ? 1 : 2), 1);
  }
  if (!node.is(kMultiply)) return;
  const Facts& a = facts_.get(node.input(0));
  const Facts& b = facts_.get(node.input(1));
  if (a.core == nullptr) return become(node.input(1), a.scale);
  if (b.core == nullptr) return become(node.input(0), b.scale);
  // Only a sign is worth a new product: it is what makes the terms of opposite tags cancel.
  if (a.scale * b.scale == 0) return become(node.input(0), 0);
  if (std::abs(a.scale) != 1 || std::abs(b.scale) != 1) return;
  if (a.core == twin_.get(node.input(0)) && b.core == twin_.get(node.input(1))) return;
  const Node& product = node_of(value_of(*a.core) * value_of(*b.core));
  add(product);
  become(product, a.scale * b.scale);
}

}  // namespace stitch::detail
