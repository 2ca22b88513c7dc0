#include "ops/src/decompositions/ties.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <numeric>

#include "ops/src/decompositions/matrix_batch.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

constexpr std::string_view kOneChangeEach = "each value needs one change";

Value largest_magnitude(const Value& row) { return max(abs(row), -1, KeepDims::kYes); }

Type infer_shared(const Application& op) {
  op.require_inputs(2);
  std::ignore = op.integer(0);
  const Type& type = infer_matrices(op, 0);
  if (op.dtype(1) != type.dtype) op.fail_type("the types differ; convert one with cast()");
  if (!compatible(op.shape(1), type.shape)) op.fail_shape(kOneChangeEach);
  return type;
}

Array evaluate_shared(const Evaluation& op) {
  Array result = op.input(0);
  if (op.input(1).shape() != result.shape()) op.fail_shape(kOneChangeEach);
  const std::int64_t length = column_count(result.shape());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const std::span<const T> values = op.input(1).values<T>();
    T* changes = result.mutable_values<T>().data();
    for (std::int64_t first = 0, end = 1; first < std::ssize(values); first = end++) {
      while (end % length != 0 && values[end] == values[first]) ++end;
      const T total = std::accumulate(changes + first, changes + end, T{0});
      std::fill(changes + first, changes + end, total / static_cast<T>(end - first));
    }
  });
  return result;
}

// A mean leaves equal cotangents as they are.
std::vector<Masked> shared_vjp(const VjpContext& op) {
  const auto& [cotangent, is_live] = op.masked_cotangents[0];
  const Value values = op.input(1);
  const Value slack = std::sqrt(rounding_tolerance(values.dtype())) * largest_magnitude(cotangent);
  Value is_kink = any(
      values == matrix_transpose(values) && abs(cotangent - matrix_transpose(cotangent)) > slack,
      -2, KeepDims::kYes);
  if (op.integer(0) != 0) is_kink = is_kink || (values == 0 && abs(cotangent) > slack);
  if (!is_live.empty()) is_kink = is_kink && is_live;
  return {{select(is_kink, kNan<double>, cotangent), is_live}, {}};
}

// Operands: the changes and the values. ints: whether the values are magnitudes.
const Primitive kSharedAmongTies({
    .name = "shared_among_ties",
    .infer = infer_shared,
    .evaluate = evaluate_shared,
    .jvp = linear_jvp,
    .batch =
        [](const BatchContext& op) {
          return apply_op(*op.node().op, {op.batched(0), op.batched(1)}, op.node().attributes);
        },
    .differentiable_operands = 1,
    .maps_over_matrices = true,
    .tuple = {.masked_vjp = shared_vjp, .linear_operand = 0},
});

}  // namespace

Value shared_among_ties(const Value& change, const Value& values, bool are_magnitudes) {
  return apply_op(kSharedAmongTies, {change, values}, with_ints({are_magnitudes ? 1 : 0}));
}

Value nan_if_negligible(const Value& x, const Value& values) {
  const Value limit = rounding_tolerance(values.dtype()) * largest_magnitude(values);
  return select(abs(x) > limit, x, kNan<double>);
}

Value mixing(const Value& coupling, const Value& gaps, const Value& values) {
  return select(depth_below_diagonal(coupling) == 0, 0, coupling / nan_if_negligible(gaps, values));
}

}  // namespace stitch::detail
