#include "gradients/src/smooth_powers.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <algorithm>
#include <cmath>

#include "gradients/src/activity.h"
#include "gradients/src/analysis/twins.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Bounds the work per node in long chains of products.
constexpr int kMaxDepth = 8;

bool is_root(const Node& node) { return node.is(kAbs) || node.is(kHypot) || node.is(kSqrt); }

// Squaring commutes with these, since they add nothing up.
bool picks_elements(const Node& node) {
  return node.is(kSlice) || node.is(kGather) || node.is(kReshape) || node.is(kRearrange) ||
         node.is(kBroadcast) || node.is(kIdentity);
}

const Node& root_below(const Node& modulus) {
  return is_root(modulus) ? modulus : root_below(modulus.input(0));
}

bool is_even_power(const Node& power) {
  const Node& exponent = power.input(1);
  if (!is_fixed(exponent) || !exponent.is(kConstant)) return false;
  const double number = exponent.attributes->array.item();
  return number > 0 && std::fmod(number, 2) == 0;
}

}  // namespace

class SmoothPowers::Builder {
 public:
  Builder(const SmoothPowers& powers, const Node& node) : powers_(powers), node_(node) {}

  SmoothForm build() {
    std::vector<Value> operands;
    for (const Node* input : node_.inputs) operands.push_back(read(*input));
    const Value plain = apply_op(*node_.op, operands, node_.attributes);
    const Value smooth = without_modulus(plain);
    // A run that overrides a node on the way computes another function. The planner decides this.
    Value is_intact = literal(plain, 1);
    for (const Node* node : skipped_) is_intact = gated(is_intact, *node);
    form_.result = select(is_intact > 0, conform(smooth, plain), plain);
    return std::move(form_);
  }

 private:
  Value without_modulus(const Value& plain) {
    const Node& modulus = *powers_.facts_.get(node_.input(0)).modulus;
    const Value factor = factor_of(node_.input(0));
    if (node_.is(kMultiply)) {
      std::vector<const Node*> copies;
      are_twins(modulus, *powers_.facts_.get(node_.input(1)).modulus, copies);
      skipped_.insert(skipped_.end(), copies.begin(), copies.end());
      return factor * factor_of(node_.input(1)) * below(modulus, true);
    }
    if (!node_.is(kPow)) return apply_op(*node_.op, {factor * below(modulus, false)});

    const Value squared = square(factor) * below(modulus, true);
    if (is_even_power(node_)) {
      const double half = node_.input(1).attributes->array.item() / 2;
      return half == 1 ? squared : pow(squared, half);
    }
    // At 0 other powers above the second vanish to second order, unless they are those of a sqrt
    // whose operand moves to first order.
    const Value exponent = input_of(plain, 1);
    const Value is_zero = input_of(plain, 0) == 0;
    const Value above =
        root_below(modulus).is(kSqrt) ? pow(squared, exponent / 2) : literal(plain, 0);
    return select(is_zero && exponent >= 2, select(exponent == 2, squared, above), plain);
  }

  // `node` divided by its modulus.
  Value factor_of(const Node& node) {
    const Facts& facts = powers_.facts_.get(node);
    if (facts.modulus == &node) return literal(value_of(node), 1);
    skipped_.push_back(&node);
    std::vector<Value> operands(node.inputs.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = i == facts.operand ? factor_of(node.input(i)) : read(node.input(i));
    }
    return apply_op(*node.op, operands, node.attributes);
  }

  // The square of a modulus, or else the operand of an abs.
  Value below(const Node& modulus, bool is_squared) {
    skipped_.push_back(&modulus);
    if (!is_root(modulus)) {
      std::vector<Value> operands = inputs_of(modulus);
      operands[0] = below(modulus.input(0), is_squared);
      return apply_op(*modulus.op, operands, modulus.attributes);
    }
    Value first = read(modulus.input(0));
    if (!is_squared || modulus.is(kSqrt)) return first;
    return modulus.is(kAbs) ? square(first) : square(first) + square(read(modulus.input(1)));
  }

  Value read(const Node& source) {
    const auto known = std::ranges::find(form_.sources, &source);
    if (known != form_.sources.end()) return form_.stand_ins[known - form_.sources.begin()];
    form_.sources.push_back(&source);
    return form_.stand_ins.emplace_back(apply_op(kIdentity, {value_of(source)}));
  }

  const SmoothPowers& powers_;
  const Node& node_;
  SmoothForm form_;
  std::vector<const Node*> skipped_;
};

void SmoothPowers::visit(const Node& node, bool is_input) {
  const bool is_a_power = is_power(node);
  if (is_input || is_a_power) {
    facts_[node] = {.is_input = is_input, .is_power = is_a_power};
  } else if (is_root(node)) {
    facts_[node].modulus = &node;
  } else if (picks_elements(node)) {
    const Facts& whole = facts_.get(node.input(0));
    if (whole.modulus != node.inputs[0] || whole.depth == kMaxDepth) return;
    facts_[node] = {.modulus = &node, .depth = static_cast<std::uint8_t>(whole.depth + 1)};
  } else if (node.is(kMultiply) || node.is(kDivide) || node.is(kNegate)) {
    // In sqrt(w) * abs(x) * abs(x) it is the later modulus that meets its twin.
    const std::uint8_t operand =
        node.is(kMultiply) && facts_.get(node.input(1)).modulus != nullptr ? 1 : 0;
    const Facts& scaled = facts_.get(node.input(operand));
    if (scaled.modulus == nullptr || scaled.depth == kMaxDepth) return;
    facts_[node] = {scaled.modulus, operand, static_cast<std::uint8_t>(scaled.depth + 1)};
  }
}

bool SmoothPowers::is_power(const Node& node) const {
  const Node* modulus = node.inputs.empty() ? nullptr : facts_.get(node.input(0)).modulus;
  if (modulus == nullptr) return false;
  if (node.is(kCos) || node.is(kCosh)) return root_below(*modulus).is(kAbs);
  if (node.is(kPow)) {
    const Node& exponent = node.input(1);
    return !is_fixed(exponent) ||
           (exponent.is(kConstant) && exponent.attributes->array.item() >= 2);
  }
  const Node* other = node.is(kMultiply) ? facts_.get(node.input(1)).modulus : nullptr;
  std::vector<const Node*> copies;
  const auto is_input = [&](const Node* copy) { return facts_.get(*copy).is_input; };
  return other != nullptr && are_twins(*modulus, *other, copies) &&
         std::ranges::none_of(copies, is_input);
}

SmoothForm SmoothPowers::smooth_form(const Node& node) const {
  return Builder(*this, node).build();
}

}  // namespace stitch::detail
