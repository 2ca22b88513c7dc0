#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include "executor/src/plan/rewrite.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Whether it puts the last axis of its operand before the one that precedes it.
bool transposes_matrices(const Node& node) {
  if (!node.is(kRearrange)) return false;
  const std::span<const std::int64_t> last = node.ints().last(2);
  return last[1] != kNewAxis && last[0] > last[1];
}

// matmul(transpose(a), b) reads a as it is stored. Not bit-exact: BLAS may add in another order.
Value absorb_transpose(const Value& product) {
  std::vector<Value> operands = inputs_of(node_of(product));
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!transposes_matrices(node_of(operands[i]))) continue;
    operands[i] = matrix_transpose(operands[i]);
    if (transposes_matrices(node_of(operands[i]))) return {};
    std::vector<std::int64_t> flags = node_of(product).attributes->ints;
    flags[i] = flags[i] == 0 ? 1 : 0;
    return apply_op(kMatmul, operands, with_ints(std::move(flags)));
  }
  return {};
}

// Once derivatives are taken, these are spelled in ops that machine code inlines.
Value vanishing_with_first(const Value& value, const Value& elsewhere) {
  return select(input_of(value, 0) == 0 && !isnan(input_of(value, 1)), 0, elsewhere);
}

Value expand_xlogy(const Value& value) {
  return vanishing_with_first(value, input_of(value, 0) * log(input_of(value, 1)));
}

Value expand_xdivy(const Value& value) {
  return vanishing_with_first(value, input_of(value, 0) / input_of(value, 1));
}

}  // namespace

std::span<const Rewrite> op_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"transposed-factor", &kMatmul, absorb_transpose},
      Rewrite{"xlogy", &kXlogy, expand_xlogy},
      Rewrite{"xdivy", &kXdivy, expand_xdivy},
  };
  return kRules;
}

}  // namespace stitch::detail
