#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/shapes/sizes.h"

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

// The parts that are not symbolic zeros, and for each column its place among theirs, or else -1.
std::pair<std::vector<Columns>, Value> without_zeros(std::span<const Columns> parts) {
  std::vector<Columns> kept;
  std::vector<Value> places;
  Value next = index_literal(parts[0].value, 0);
  for (const Columns& part : parts) {
    Extents sizes = extents(part.value);
    sizes.erase(sizes.begin() + part.row_axis);
    const Extent width = merged_extent(next, sizes);
    const Value own = arange(next.graph(), width);
    const bool is_zero = is_symbolic_zero(node_of(part.value));
    places.push_back(is_zero ? own * 0 - 1 : own + next);
    if (is_zero) continue;
    kept.push_back(part);
    next += extent_value(next, width);
  }
  return {kept, concatenate(places)};
}

Value gram_with_zeros(const Value& gram) {
  const auto is_zero = [](const Node* input) { return is_symbolic_zero(*input); };
  if (std::ranges::none_of(node_of(gram).inputs, is_zero)) return {};
  const GramOperands given(node_of(gram));
  const auto [left, rows] = without_zeros(given.left);
  const auto [right, columns] = without_zeros(given.right.empty() ? given.left : given.right);
  if (is_zero_at(gram, 0) || left.empty() || right.empty()) {
    return broadcast_to(zero_like(literal(gram, 0)), {extents(rows)[0], extents(columns)[0]});
  }
  const Value rest = weighted_gram(given.weights, left, given.right.empty() ? given.right : right);
  return gather(gather(pad(pad(rest, 0, 1, 0), 0, 1, 1), rows, 0), columns, 1);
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
      Rewrite{"gram-with-zeros", &kGram, gram_with_zeros},
      Rewrite{"round-trip", nullptr, round_trip},
  };
  return kRules;
}

}  // namespace stitch::detail
