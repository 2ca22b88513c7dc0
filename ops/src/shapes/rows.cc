#include "ops/src/shapes/rows.h"

#include <stitch/ops/rows.h>

#include <algorithm>
#include <numeric>

#include "graph/src/apply.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

void require_index_vector(const Application& op, std::size_t operand) {
  if (op.dtype(operand) != DType::kInt64)
    op.fail_type("indices must be int64; convert with cast()");
  if (op.shape(operand).rank() != 1) op.fail_shape("indices must have one axis; flatten() them");
}

Type infer_assign_rows(const Application& op) {
  op.require_inputs(3);
  if (!op.input(1).is(kVariable))
    op.fail("it needs a variable, and must stand outside branches and loops");
  require_index_vector(op, 2);
  if (op.dtype(0) != op.dtype(1)) op.fail_type("the rows must have the variable's type");
  if (op.shape(1).is_scalar() ||
      !compatible(op.shape(0), with_dim(op.shape(1), 0, dims_of(op.shape(2))[0]))) {
    op.fail_shape("there must be one row of the variable for each index");
  }
  return op.type(0);
}

Type infer_first_occurrences(const Application& op) {
  op.require_inputs(1);
  require_index_vector(op, 0);
  return op.type(0);
}

// Sorting takes the same time whatever the indices are, unlike hashing.
Array evaluate_first_occurrences(const Evaluation& op) {
  const std::span<const std::int64_t> indices = op.input(0).values<std::int64_t>();
  std::vector<std::int64_t> order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t position) { return indices[position]; });
  Array result = Array::uninitialized(op.input(0).shape(), DType::kInt64);
  const std::span<std::int64_t> firsts = result.mutable_values<std::int64_t>();
  for (std::size_t i = 0; i < order.size(); ++i) {
    const bool repeats = i > 0 && indices[order[i]] == indices[order[i - 1]];
    firsts[order[i]] = repeats ? firsts[order[i - 1]] : order[i];
  }
  return result;
}

const Primitive kFirstOccurrences({.name = "first_occurrences",
                                   .infer = infer_first_occurrences,
                                   .evaluate = evaluate_first_occurrences});

}  // namespace

const Primitive kAssignRows({
    .name = "assign_rows",
    .role = Role::kIdentity,
    .infer = infer_assign_rows,
    .differentiable_operands = 1,
});

}  // namespace detail

using namespace detail;

Value assign_rows(const Variable& variable, const Operand& indices, const Operand& rows) {
  const CallSite site(indices);
  return apply_op(kAssignRows, {require_value("assign_rows", rows), variable,
                                require_value("assign_rows", indices)});
}

Value first_occurrences(const Operand& indices) {
  const CallSite site(indices);
  return apply_op(kFirstOccurrences, {require_value("first_occurrences", indices)});
}

}  // namespace stitch
