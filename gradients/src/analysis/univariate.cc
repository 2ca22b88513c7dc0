#include "gradients/src/analysis/univariate.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>

#include <cmath>
#include <ranges>
#include <unordered_map>

#include "gradients/src/masks.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

using Coefficients = Univariate::Coefficients;

Coefficients product(const Coefficients& a, const Coefficients& b) {
  Coefficients result;
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; i + j < b.size(); ++j) {
      if (!a[i].empty() && !b[j].empty()) result[i + j] = plus(result[i + j], a[i] * b[j]);
    }
  }
  return result;
}

Coefficients combination(const Node& node, const Coefficients& a, const Coefficients& b) {
  if (node.is(kMultiply)) return product(a, b);
  if (node.is(kDivide)) return product(a, {reciprocal(b[0])});
  Coefficients result;
  for (std::size_t i = 0; i < a.size(); ++i) {
    result[i] = plus(a[i], b[i].empty() || node.is(kAdd) ? b[i] : -b[i]);
  }
  return result;
}

bool is_arithmetic(const Node& node) {
  return node.is(kAdd) || node.is(kSubtract) || node.is(kMultiply) || node.is(kDivide);
}

/// The axes that it adds at the end, less those that it drops there.
int gain_in_last_axes(const Node& rearrangement) {
  const auto sources = std::views::reverse(rearrangement.ints());
  const auto kept = std::ranges::find_if(sources, [](auto source) { return source != kNewAxis; });
  if (kept == sources.end()) return 0;
  const std::int64_t dropped =
      rearrangement.input(0).shape().rank() - 1 - std::ranges::max(sources);
  return static_cast<int>(kept - sources.begin() - dropped);
}

int axes_after_leading_ones(const Shape& shape) {
  int first = 0;
  while (first < shape.rank() && shape[first] == 1) ++first;
  return shape.rank() - first;
}

}  // namespace

std::optional<double> number_of(const Node& node) {
  if (!node.is(kConstant) || !node.shape().is_scalar()) return std::nullopt;
  return node.attributes->array.item();
}

const Node* root_of_square(const Node& node) {
  const bool is_square = (node.is(kMultiply) && node.inputs[0] == node.inputs[1]) ||
                         (node.is(kPow) && number_of(node.input(1)) == 2.0);
  return is_square ? node.inputs[0] : nullptr;
}

Site site_of(const Node& node) {
  if (node.is(kSearch)) return Site::kTable;
  if (node.is(kCast) && node.dtype() == DType::kInt64) return Site::kWhole;
  if (node.is(kPow)) {
    const double power = number_of(node.input(1)).value_or(-1);
    if (power >= 0 && power <= 4) return power == std::floor(power) ? Site::kNowhere : Site::kRoot;
  }
  return node.op->role == Role::kElementwise ? node.op->elementwise.site : Site::kNowhere;
}

Value with_axes(Value value, int count) {
  if (value.empty() || value.shape().is_scalar()) return value;
  for (int i = 0; i < count; ++i) value = expand_dims(value, -1);
  return value;
}

Univariate::Univariate(const Form& form, const Value& x) : x_(&node_of(x)) {
  for (const Value& condition : form.conditions) {
    facts_[node_of(condition)] = {.is_known = true, .is_conditional = true};
  }
  for (const Value& other : form.others) {
    facts_[node_of(other)] = {.is_known = true, .has_other = true};
  }
  facts_[*x_] = {.is_known = true, .varies = true, .base = x_, .degree = 1};
}

bool Univariate::passes_on(const Node& node) {
  return node.op->role == Role::kIdentity || node.is(kBroadcast) || node.is(kRearrange);
}

const Univariate::Facts& Univariate::operator[](const Node& node) {
  if (!facts_.get(node).is_known) {
    const auto is_new = [&](const Node& user, std::size_t i) {
      return !facts_.get(user.input(i)).is_known;
    };
    for (const Node* part : ancestors(std::array{&node}, is_new)) examine(*part);
  }
  return facts_[node];
}

void Univariate::examine(const Node& node) {
  Facts& facts = facts_[node];
  facts.is_known = true;
  facts.is_constant = node.is(kConstant) || (!node.inputs.empty() && is_pure(node));
  for (const Node* input : node.inputs) {
    const Facts& operand = facts_.get(*input);
    facts.is_constant &= operand.is_constant;
    facts.is_conditional |= operand.is_conditional;
    if (node.is(kSize)) continue;
    facts.varies |= operand.varies;
    facts.is_stopped |= operand.is_stopped || (operand.varies && node.is(kStopGradient));
    facts.has_other |= operand.has_other;
    facts.is_elementwise &= operand.is_elementwise;
  }
  facts.list_axes = facts.is_conditional  ? list_axes_after_rows(node)
                    : node.type->is_tuple ? 0
                                          : axes_after_leading_ones(node.shape());
  if (!facts.varies) return;
  facts.is_elementwise &= node.op->role == Role::kElementwise || passes_on(node);
  find_polynomial(node, facts);
}

int Univariate::list_axes_after_rows(const Node& node) const {
  if (node.type->is_tuple || node.shape().element_count() == 1) return 0;
  if (node.op->role == Role::kElementwise) {
    int most = -Shape::kMaxRank;
    for (const Node* operand : node.inputs) {
      if (operand->shape().element_count() == 1) continue;
      most = std::max(most, facts_.get(*operand).list_axes);
    }
    return most;
  }
  const int first = facts_.get(node.input(0)).list_axes;
  if (node.is(kRearrange)) return first + gain_in_last_axes(node);
  if (node.is(kSum)) return std::max(0, first - static_cast<int>(node.ints().size()));
  return passes_on(node) ? first : 0;
}

void Univariate::find_polynomial(const Node& node, Facts& facts) const {
  const Facts& a = facts_.get(node.input(0));
  facts.base = a.base;
  facts.degree = 0;
  if (root_of_square(node) != nullptr) {
    facts.degree = 2 * a.degree;
  } else if (passes_on(node) || node.is(kNegate)) {
    facts.degree = a.degree;
  } else if (is_arithmetic(node)) {
    const Facts& b = facts_.get(node.input(1));
    if (!a.varies) facts.base = b.base;
    const bool has_one_base = !b.varies || (b.base == facts.base && !node.is(kDivide));
    if (has_one_base) {
      facts.degree = node.is(kMultiply) ? a.degree + b.degree : std::max(a.degree, b.degree);
    }
  }
  if (facts.degree == 0 || facts.degree > 2 || facts.is_stopped) {
    facts.base = &node;
    facts.degree = 1;
  }
}

Value Univariate::aligned(const Node& user, const Node& operand, int axes) {
  return with_axes(value_of(operand), axes - (*this)[user].list_axes);
}

Coefficients Univariate::coefficients(const Node& node, int axes) {
  const Node* base = (*this)[node].base;
  const auto is_part = [&](const Node& user, std::size_t i) {
    return &user != base && facts_.get(user.input(i)).varies;
  };
  std::unordered_map<const Node*, Coefficients> known;
  for (const Node* part : ancestors(std::array{&node}, is_part)) {
    const auto operand = [&](std::size_t i) {
      const auto found = known.find(part->inputs[i]);
      return found != known.end() ? found->second
                                  : Coefficients{aligned(*part, part->input(i), axes)};
    };
    Coefficients result;
    if (part == base) {
      result[1] = literal(value_of(*part), 1);
    } else if (root_of_square(*part) != nullptr) {
      result = product(operand(0), operand(0));
    } else if (passes_on(*part)) {
      result = operand(0);
    } else if (part->is(kNegate)) {
      result = combination(*part, {}, operand(0));
    } else {
      result = combination(*part, operand(0), operand(1));
    }
    known[part] = std::move(result);
  }
  return known.at(&node);
}

std::function<Value(const Value&, int)> Univariate::function_of(const Node& node, int axes) {
  struct Step {
    const Node* node;
    std::vector<Value> operands;  // Empty where they vary.
  };
  const auto varies = [&](const Node& user, std::size_t i) {
    return facts_.get(user.input(i)).varies;
  };
  std::vector<Step> steps;
  for (const Node* part : ancestors(std::array{&node}, varies)) {
    Step& step = steps.emplace_back(part, std::vector<Value>(part->inputs.size()));
    for (std::size_t i = 0; i < step.operands.size() && !passes_on(*part); ++i) {
      if (!varies(*part, i)) step.operands[i] = aligned(*part, part->input(i), axes);
    }
  }
  return [steps = std::move(steps)](const Value& x, int added_axes) {
    std::unordered_map<const Node*, Value> made = {{steps[0].node, x}};
    for (const auto& [part, fixed] : std::span(steps).subspan(1)) {
      if (passes_on(*part)) {
        made[part] = made.at(part->inputs[0]);
        continue;
      }
      std::vector<Value> operands;
      operands.reserve(fixed.size());
      for (std::size_t i = 0; i < fixed.size(); ++i) {
        operands.push_back(fixed[i].empty() ? made.at(part->inputs[i])
                                            : with_axes(fixed[i], added_axes));
      }
      made[part] = apply_op(*part->op, operands, part->attributes);
    }
    return made.at(steps.back().node);
  };
}

}  // namespace stitch::detail
