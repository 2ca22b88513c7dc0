#include <stitch/ops/arithmetic.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"

namespace stitch::detail {
namespace {

bool is_zero_at(const Value& value, std::size_t operand) {
  return is_symbolic_zero(node_of(value).input(operand));
}

Value zero_if(bool condition, const Value& value) { return condition ? zero_like(value) : Value(); }

Value product_with_zero(const Value& product) {
  return zero_if(is_zero_at(product, 0) || is_zero_at(product, 1), product);
}

Value linear_in_zero(const Value& value) { return zero_if(is_zero_at(value, 0), value); }

Value sum_with_zero(const Value& total) {
  if (is_zero_at(total, 0)) return conform(input_of(total, 1), total);
  return is_zero_at(total, 1) ? conform(input_of(total, 0), total) : Value();
}

Value difference_with_zero(const Value& difference) {
  if (is_zero_at(difference, 1)) return conform(input_of(difference, 0), difference);
  return is_zero_at(difference, 0) ? conform(-input_of(difference, 1), difference) : Value();
}

// Masks put a plain zero on one side.
Value select_of_zeros(const Value& choice) {
  const Node& node = node_of(choice);
  return zero_if(
      (is_zero_at(choice, 1) && (is_zero_at(choice, 2) || is_number(node.input(2), 0))) ||
          (is_zero_at(choice, 2) && is_number(node.input(1), 0)),
      choice);
}

// An op with a transpose rule is linear in each floating-point operand, or for a concatenation in
// all of them together.
Value linear_op_of_zero(const Value& value) {
  const Node& node = node_of(value);
  if (node.op->transpose == nullptr || is_symbolic_zero(node)) return {};
  const auto is_zero = [](const Node* input) { return is_symbolic_zero(*input); };
  const auto linear =
      node.inputs.first(std::min(node.inputs.size(), node.op->differentiable_operands));
  const bool is_all_zero = node.is(kConcatenate) ? std::ranges::all_of(linear, is_zero)
                                                 : std::ranges::any_of(linear, is_zero);
  if (!is_all_zero) return {};
  // Zero would need a size that only this node can tell.
  const bool makes_size = (node.is(kSlice) || node.is(kConcatenate)) &&
                          node.shape()[static_cast<int>(node.ints()[0])] == kDynamic;
  return zero_if(!makes_size, value);
}

// log(exp(x)) -> x. Not bit-exact, on purpose: it stays finite where exp underflows.
Value round_trip(const Value& value) {
  const Node& node = node_of(value);
  const Primitive* undone = node.op->elementwise.undoes;
  if (undone == nullptr || !node.input(0).is(*undone)) return {};
  return input_of(input_of(value, 0), 0);
}

}  // namespace

std::span<const Rewrite> semantic_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"product-with-zero", &kMultiply, product_with_zero},
      Rewrite{"quotient-of-zero", &kDivide, linear_in_zero},
      Rewrite{"negated-zero", &kNegate, linear_in_zero},
      Rewrite{"cast-zero", &kCast, linear_in_zero},
      Rewrite{"sum-with-zero", &kAdd, sum_with_zero},
      Rewrite{"difference-with-zero", &kSubtract, difference_with_zero},
      Rewrite{"select-of-zeros", &kSelect, select_of_zeros},
      Rewrite{"linear-op-of-zero", nullptr, linear_op_of_zero},
      Rewrite{"round-trip", nullptr, round_trip},
  };
  return kRules;
}

}  // namespace stitch::detail
