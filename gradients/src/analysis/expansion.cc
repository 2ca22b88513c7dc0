#include "gradients/src/analysis/expansion.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <cmath>

#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Enough for the square of a sum of a hundred complex amplitudes.
constexpr std::size_t kMostMonomials = 1U << 16U;
// An array of coefficients is taken apart into its elements up to this size.
constexpr std::int64_t kMostElementsTakenApart = 256;
constexpr double kHighestPower = 8;

bool is_condition(const Node* node) { return node->dtype() == DType::kBool; }

void add_monomial(MonomialSum& total, const Monomial& monomial, double number) {
  const auto place = total.try_emplace(monomial, 0).first;
  place->second += number;
  if (place->second == 0) total.erase(place);
}

MonomialSum added(MonomialSum total, const MonomialSum& more, double sign = 1) {
  for (const auto& [monomial, number] : more) add_monomial(total, monomial, sign * number);
  return total;
}

MonomialSum multiplied_out(const MonomialSum& a, const MonomialSum& b) {
  MonomialSum total;
  Monomial both;
  for (const auto& [left, left_number] : a) {
    for (const auto& [right, right_number] : b) {
      both.clear();
      std::ranges::merge(left, right, std::back_inserter(both), {}, &Node::id, &Node::id);
      add_monomial(total, both, left_number * right_number);
    }
  }
  return total;
}

/// Whether it is linear in each operand while the others stay fixed, and more than element-wise.
bool is_linear_map(const Node& node) {
  const bool has_one_operand = node.is(kSum) || node.is(kRearrange) || node.is(kSlice) ||
                               node.is(kReshape) || node.is(kBroadcast);
  return has_one_operand || (node.op->coupled != nullptr && node.inputs.size() == 2);
}

/// Whether the terms of its operands can show in its own, or in those of its square.
bool passes_terms_on(const Node& node) {
  return node.is(kIdentity) || node.is(kAdd) || node.is(kSubtract) || node.is(kNegate) ||
         node.is(kMultiply) || node.is(kReciprocal) || node.is(kDivide) || node.is(kSelect) ||
         node.is(kPow) || node.is(kAbs) || node.is(kHypot) || is_linear_map(node);
}

}  // namespace

Expansion::Expansion(const Value& root, const Separation& separation)
    : root_(root), separation_(separation), factors_(separation.inner, separation.outer) {
  factors_.of(root);
  const auto is_mixed = [&](const Node& user, std::size_t i) {
    return passes_terms_on(user) && factors_[user.input(i)].is_mixed();
  };
  const std::vector<const Node*> nodes = ancestors(std::array{&node_of(root)}, is_mixed);
  NodeMap<const Node*> last_user;
  for (const Node* node : nodes) {
    for (const Node* input : node->inputs) last_user[*input] = node;
  }
  for (const Node* node : nodes) {
    if (!factors_[*node].is_mixed() || node->type->is_tuple) continue;
    if (node->dtype() == DType::kFloat64) expanded_[*node] = expand(*node);
    if (expanded_[*node] && gains_nothing(*expanded_[*node])) expanded_[*node].reset();
    // The partial sums of a long sum would take quadratic memory.
    const bool is_sum = node->is(kAdd) || node->is(kSubtract);
    if (is_sum && last_user.get(node->input(0)) == node && node->input(0).op == node->op) {
      expanded_[node->input(0)].reset();
    }
  }
  result_ = operand(node_of(root));
}

std::pair<Monomial, Monomial> Expansion::split(const Monomial& monomial) const {
  std::pair<Monomial, Monomial> parts;
  for (const Node* node : monomial) {
    (factors_[*node].is_coefficient() ? parts.first : parts.second).push_back(node);
  }
  return parts;
}

Factors::OuterSet Expansion::outer_of(const Monomial& monomial) const {
  Factors::OuterSet outer;
  for (const Node* node : monomial) outer |= factors_[*node].outer;
  return outer;
}

MonomialSum Expansion::factor(const Value& value) {
  const Factors::Facts& facts = factors_.of(value);
  if (facts.scale == 0) return {};
  return {{facts.core == nullptr ? Monomial() : Monomial{facts.core}, facts.scale}};
}

MonomialSum Expansion::operand(const Node& node) {
  if (const std::optional<MonomialSum>& known = expanded_.get(node)) return *known;
  const Value value = value_of(node);
  const Shape& shape = node.shape();
  const bool is_small_array = separation_.expands_products && factors_[node].is_coefficient() &&
                              !factors_[node].has_data && !shape.is_scalar() && shape.is_static() &&
                              shape.element_count() <= kMostElementsTakenApart;
  if (!is_small_array) return factor(value);
  // As a sum of scalars times unit arrays, it passes through sums and matrix products.
  MonomialSum total;
  for (std::int64_t i = 0; i < shape.element_count(); ++i) {
    std::vector<double> unit(shape.element_count());
    unit[i] = 1;
    total.merge(multiplied_out(factor(at(flatten(value), i)),
                               factor(value.graph().constant(Array::copy(unit, shape)))));
  }
  return expanded_[node].emplace(std::move(total));
}

std::optional<MonomialSum> Expansion::expand(const Node& node) {
  const auto part = [&](std::size_t i) { return operand(node.input(i)); };
  if (node.is(kIdentity)) return part(0);
  if (node.is(kAdd)) return added(part(0), part(1));
  if (node.is(kSubtract)) return added(part(0), part(1), -1);
  if (node.is(kNegate)) return added({}, part(0), -1);
  if (node.is(kMultiply)) return product(node.input(0), node.input(1));
  if (node.is(kReciprocal)) return inverse(node.input(0));
  if (node.is(kDivide)) return multiplied_out(part(0), inverse(node.input(1)));
  if (node.is(kSelect)) return choice(node);
  if (const auto exponent = node.is(kPow) ? factors_.number(node.input(1)) : std::nullopt) {
    return power(node.input(0), *exponent);
  }
  return is_linear_map(node) ? linear_map(node) : std::nullopt;
}

std::optional<MonomialSum> Expansion::product(const Node& a, const Node& b) {
  const bool is_square = factors_[a].core == factors_[b].core && factors_[a].is_mixed();
  if (is_square && a.is(kAbs)) return product(a.input(0), a.input(0));
  // An array stays whole if each function that it multiplies is integrated anew anyway.
  const auto beside = [&](const Node& node, const Node& other) {
    if (!factors_[node].is_coefficient() || node.shape().is_scalar() || !factors_[other].is_mixed())
      return operand(node);
    const auto is_fixed = [&](const auto& entry) {
      return outer_of(split(entry.first).second).none();
    };
    return std::ranges::any_of(operand(other), is_fixed) ? operand(node) : factor(value_of(node));
  };
  if (!is_square || !a.is(kHypot)) return product(beside(a, b), beside(b, a));
  const std::optional<MonomialSum> real = product(a.input(0), a.input(0));
  const std::optional<MonomialSum> imag = product(a.input(1), a.input(1));
  return real && imag ? std::optional(added(*real, *imag)) : std::nullopt;
}

std::optional<MonomialSum> Expansion::product(MonomialSum a, MonomialSum b) {
  if (a.size() > 1 && b.size() > 1) {
    if (!separation_.expands_products || a.size() * b.size() > kMostMonomials) return std::nullopt;
    a = around_start(a);
    b = around_start(b);
  }
  return multiplied_out(a, b);
}

std::optional<MonomialSum> Expansion::power(const Node& base, double exponent) {
  if (exponent < 2 || exponent > kHighestPower || exponent != std::floor(exponent)) {
    return std::nullopt;
  }
  std::optional<MonomialSum> total = product(base, base);
  for (int i = 2; i < exponent && total; ++i) total = product(*total, operand(base));
  return total;
}

MonomialSum Expansion::inverse(const Node& node) {
  const std::optional<MonomialSum>& known = expanded_.get(node);
  if (!known || known->size() != 1 || std::ranges::any_of(known->begin()->first, is_condition)) {
    return factor(reciprocal(value_of(node)));
  }
  MonomialSum total = {{{}, 1 / known->begin()->second}};
  for (const Node* one : known->begin()->first) {
    total = multiplied_out(total, factor(reciprocal(value_of(*one))));
  }
  return total;
}

std::optional<MonomialSum> Expansion::choice(const Node& node) {
  const Node& condition = node.input(0);
  if (const std::optional<double> known = factors_.number(condition)) {
    return operand(node.input(*known != 0 ? 1 : 2));
  }
  if (factors_[condition].is_mixed()) return std::nullopt;
  return added(multiplied_out(factor(value_of(condition)), operand(node.input(1))),
               multiplied_out(factor(!value_of(condition)), operand(node.input(2))));
}

// Scalar coefficients pass through a linear map, which is then made again for each function.
std::optional<MonomialSum> Expansion::linear_map(const Node& node) {
  const auto has_outer = [&](const Node* input) { return factors_[*input].outer.any(); };
  const bool is_product = node.op->coupled != nullptr;
  const std::size_t place = is_product && !has_outer(node.inputs[0]) ? 1 : 0;
  if (is_product && has_outer(node.inputs[1 - place])) return std::nullopt;
  std::map<Monomial, MonomialSum, MonomialOrder> functions;
  for (const auto& [monomial, number] : operand(node.input(place))) {
    const auto [coefficient, function] = split(monomial);
    const auto is_array = [](const Node* one) { return !one->shape().is_scalar(); };
    if (std::ranges::any_of(coefficient, is_array)) return std::nullopt;
    functions[coefficient][function] = number;
  }
  MonomialSum total;
  Values operands = inputs_of(node);
  for (const auto& [coefficient, function] : functions) {
    operands[place] = conform(built(function), value_of(node.input(place)));
    const Value mapped = apply_op(*node.op, operands, node.attributes);
    total = added(std::move(total), multiplied_out({{coefficient, 1}}, factor(mapped)));
  }
  return total;
}

// The sum of c g becomes that of c0 g, which is one function, plus that of (c - c0) g.
MonomialSum Expansion::around_start(const MonomialSum& sum) {
  MonomialSum total;
  Value start;
  for (const auto& [monomial, number] : sum) {
    const auto [coefficient, function] = split(monomial);
    const auto has_start = [&](const Node* one) {
      return !factors_[*one].has_data && !is_condition(one);
    };
    if (outer_of(function).any() || !std::ranges::all_of(coefficient, has_start)) {
      add_monomial(total, monomial, number);
      continue;
    }
    Value term = built({{function, number}});
    if (!coefficient.empty()) {
      const Value now = product_of(coefficient);
      const Values variables = leaves_of(now);
      const Value first = substituted(now, variables, transformed(variables, [](const Value& one) {
                                        return one.graph().constant(node_of(one).attributes->array);
                                      }));
      const Value finite = select(isfinite(first), first, 0.0);
      term *= finite;
      total = added(std::move(total), multiplied_out({{function, number}}, factor(now - finite)));
    }
    start = start.empty() ? term : start + term;
  }
  return start.empty() ? total : added(std::move(total), factor(start));
}

// A line shape such as (m^2 - s) / D(m, s) depends on m however it is taken apart.
bool Expansion::gains_nothing(const MonomialSum& polynomial) const {
  Factors::OuterSet outside;
  Factors::OuterSet inside;
  for (const auto& [monomial, number] : polynomial) {
    const auto [coefficient, function] = split(monomial);
    if (outer_of(function).none()) return false;
    outside |= outer_of(coefficient);
    inside |= outer_of(function);
  }
  return !polynomial.empty() && (outside & ~inside).none();
}

Value Expansion::product_of(const Monomial& numbers) {
  if (numbers.empty()) return literal(root_, 1, DType::kFloat64);
  Value total = value_of(*numbers[0]);
  for (auto end = numbers.begin() + 1; end != numbers.end(); ++end) {
    Value& known = products_[Monomial(numbers.begin(), end + 1)];
    if (known.empty()) known = total * value_of(**end);
    total = known;
  }
  return total;
}

Value Expansion::built(const MonomialSum& polynomial) {
  Value total;
  for (const auto& [monomial, number] : polynomial) {
    Monomial numbers = monomial;
    std::erase_if(numbers, is_condition);
    Value term = product_of(numbers);
    if (std::abs(number) != 1) term *= std::abs(number);
    for (const Node* node : monomial) {
      if (is_condition(node)) term = select(value_of(*node), term, 0.0);
    }
    if (total.empty()) {
      total = number < 0 ? -term : term;
    } else {
      total = number < 0 ? total - term : total + term;
    }
  }
  return total;
}

}  // namespace stitch::detail
