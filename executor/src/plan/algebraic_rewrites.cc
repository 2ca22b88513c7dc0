#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <algorithm>
#include <cmath>

#include "executor/src/plan/rewrite.h"

// A rule that drops an operand ends with conform(), since the operand may have given the shape.

namespace stitch::detail {
namespace {

constexpr double kMaxUnrolledPower = 8;

// Tries rule(a, b) on the two operands in both orders.
template <class Rule>
Value either_order(const Value& value, Rule rule) {
  const Value a = input_of(value, 0);
  const Value b = input_of(value, 1);
  const Value simpler = rule(a, b);
  return simpler.empty() ? rule(b, a) : simpler;
}

bool is(const Value& value, const Primitive& op) { return node_of(value).is(op); }
bool is_number(const Value& value, double number) { return is_number(node_of(value), number); }

// A constant mask often turns out to be the same in all its elements.
bool is_everywhere(const Value& condition, bool truth) {
  const Node& node = node_of(condition);
  if (!node.is(kConstant)) return false;
  return std::ranges::find(node.attributes->array.values<bool>(), !truth) ==
         node.attributes->array.values<bool>().end();
}

// Negations move outwards, where a sum absorbs them, and what differs only in sign is merged.
Value simplify_product(const Value& product) {
  return either_order(product, [](const Value& a, const Value& b) -> Value {
    if (is_number(a, 1)) return b;
    if (is_number(a, -1)) return -b;
    if (is(a, kNegate)) return -(input_of(a, 0) * b);
    return {};
  });
}

Value simplify_sum(const Value& total) {
  return either_order(total, [&](const Value& a, const Value& b) -> Value {
    if (is_number(a, 0)) return b;
    if (is(a, kNegate)) return b - input_of(a, 0);
    const bool are_halves = is(a, kSelect) && is(b, kSelect) && input_of(a, 0).is(input_of(b, 0)) &&
                            is_number(input_of(a, 2), 0) && is_number(input_of(b, 1), 0);
    return are_halves ? select(input_of(a, 0), input_of(a, 1), input_of(b, 2)) : Value();
  });
}

Value simplify_difference(const Value& difference) {
  Value a = input_of(difference, 0);
  const Value b = input_of(difference, 1);
  if (is_number(b, 0)) return a;
  if (is(b, kNegate)) return a + input_of(b, 0);
  return is(a, kNegate) ? -(input_of(a, 0) + b) : Value();
}

// Only a power of two has an exact reciprocal.
Value simplify_quotient(const Value& quotient) {
  const Value divisor = input_of(quotient, 1);
  if (is_number(input_of(quotient, 0), 1)) return reciprocal(divisor);
  if (!is(divisor, kConstant) || !divisor.shape().is_scalar()) return {};
  int exponent = 0;
  const double fraction = std::frexp(node_of(divisor).attributes->array.item(), &exponent);
  if (std::abs(fraction) != 0.5 || std::abs(exponent) > 100) return {};
  return input_of(quotient, 0) * reciprocal(divisor);
}

Value cancel_twice_applied(const Value& value) {
  const Value operand = input_of(value, 0);
  return node_of(operand).op == node_of(value).op ? input_of(operand, 0) : Value();
}

Value sum_of_negation(const Value& total) {
  const Value operand = input_of(total, 0);
  if (!is(operand, kNegate)) return {};
  return -apply_op(kSum, {input_of(operand, 0)}, node_of(total).attributes);
}

// The derivative of a square has this form.
Value sum_of_doubled(const Value& total) {
  const Value operand = input_of(total, 0);
  if (!is(operand, kAdd) || !input_of(operand, 0).is(input_of(operand, 1))) return {};
  const Value half = apply_op(kSum, {input_of(operand, 0)}, node_of(total).attributes);
  return half + half;
}

Value simplify_select(const Value& choice) {
  const Value condition = input_of(choice, 0);
  const Value a = input_of(choice, 1);
  const Value b = input_of(choice, 2);
  const auto selects_again = [&](const Value& side) {
    return is(side, kSelect) && input_of(side, 0).is(condition);
  };
  Value simpler;
  if (is(condition, kNot)) {
    simpler = select(input_of(condition, 0), b, a);
  } else if (is_everywhere(condition, true) || a.is(b)) {
    simpler = a;
  } else if (is_everywhere(condition, false)) {
    simpler = b;
  } else if (selects_again(a)) {
    simpler = select(condition, input_of(a, 1), b);
  } else if (selects_again(b)) {
    simpler = select(condition, a, input_of(b, 2));
  }
  return simpler.empty() ? simpler : conform(simpler, choice);
}

Value simplify_logic(const Value& value) {
  const bool neutral = is(value, kAnd);
  return either_order(value, [&](const Value& a, const Value& b) -> Value {
    if (a.is(b) || is_everywhere(a, neutral)) return conform(b, value);
    const bool is_decided = is_everywhere(a, !neutral) || (is(a, kNot) && input_of(a, 0).is(b));
    return is_decided ? conform(literal(value, neutral ? 0 : 1), value) : Value();
  });
}

Value drop_idle_cast(const Value& value) {
  return input_of(value, 0).dtype() == value.dtype() ? input_of(value, 0) : Value();
}

// Not bit-exact: each product rounds, so the error grows to a few ulp.
Value unroll_power(const Value& power) {
  const Node& exponent = node_of(power).input(1);
  if (!exponent.is(kConstant) || !exponent.shape().is_scalar()) return {};
  const double number = exponent.attributes->array.item();
  if (!(std::abs(number) <= kMaxUnrolledPower) || std::trunc(number) != number) return {};
  Value factor = number < 0 ? reciprocal(input_of(power, 0)) : input_of(power, 0);
  Value result = literal(power, 1);
  for (auto bits = static_cast<unsigned>(std::abs(number)); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result *= factor;
    factor = square(factor);
  }
  return conform(result, power);
}

}  // namespace

std::span<const Rewrite> algebraic_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"product", &kMultiply, simplify_product},
      Rewrite{"sum", &kAdd, simplify_sum},
      Rewrite{"difference", &kSubtract, simplify_difference},
      Rewrite{"quotient", &kDivide, simplify_quotient},
      Rewrite{"double-negation", &kNegate, cancel_twice_applied},
      Rewrite{"double-not", &kNot, cancel_twice_applied},
      Rewrite{"sum-of-negation", &kSum, sum_of_negation},
      Rewrite{"sum-of-doubled", &kSum, sum_of_doubled},
      Rewrite{"select", &kSelect, simplify_select},
      Rewrite{"and", &kAnd, simplify_logic},
      Rewrite{"or", &kOr, simplify_logic},
      Rewrite{"idle-cast", &kCast, drop_idle_cast},
      Rewrite{"whole-power", &kPow, unroll_power},
  };
  return kRules;
}

}  // namespace stitch::detail
