#include "ops/src/linear_algebra/matmul.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/reductions.h>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

Type infer_matmul(const Application& op) {
  op.require_inputs(2);
  if (!is_floating(op.dtype(0)) || op.dtype(0) != op.dtype(1)) {
    op.fail_type("the operands must have one floating-point type; convert with cast()");
  }
  if (op.shape(0).rank() < 2 || op.shape(1).rank() < 2)
    op.fail_shape("an operand lacks an axis; to scale, use *");
  const auto [rows, left_depth] = matrix_dims(op.shape(0), op.integer(0));
  const auto [right_depth, columns] = matrix_dims(op.shape(1), op.integer(1));
  if (left_depth != right_depth && !is_symbol(left_depth) && !is_symbol(right_depth))
    op.fail_shape(kDepthMismatch);
  Shape batch;
  if (!broadcast_into(batch, batch_shape(op.shape(0))) ||
      !broadcast_into(batch, batch_shape(op.shape(1)))) {
    op.fail_shape(kBatchMismatch);
  }
  std::vector<Dim> dims = copy_dims(batch);
  dims.insert(dims.end(), {rows, columns});
  return {op.dtype(0), shape_of(dims)};
}

Value transpose_matmul(const Operation& op, const Value& cotangent, std::size_t operand) {
  const bool is_a_transposed = op.integer(0) != 0;
  const bool is_b_transposed = op.integer(1) != 0;
  const Value a = op.input(0);
  const Value b = op.input(1);
  Value term;
  if (operand == 0) {
    term = is_a_transposed ? matrix_product(b, cotangent, is_b_transposed, true)
                           : matrix_product(cotangent, b, false, !is_b_transposed);
  } else {
    term = is_b_transposed ? matrix_product(cotangent, a, true, is_a_transposed)
                           : matrix_product(a, cotangent, !is_a_transposed, false);
  }
  return unbroadcast(term, op.input(operand).shape());
}

// In c[i, j] += a[i, k] b[k, j], any two matrices share one index. This finds it in `part`.
int shared_axis(const Operation& op, std::size_t part, std::size_t other) {
  if (part == Rules::kResult) return other == 0 ? -2 : -1;
  const bool is_row = (other == Rules::kResult) == (part == 0);
  return is_row == (op.integer(part) == 0) ? -2 : -1;
}

Value coupled_in_matmul(const Operation& op, std::size_t from, const Value& is_live,
                        std::size_t to) {
  const int shared = shared_axis(op, from, to);
  const Value lines = any(is_live, shared == -1 ? -2 : -1, KeepDims::kYes);
  return shared == shared_axis(op, to, from) ? lines : matrix_transpose(lines);
}

// One tall product. The derivative in `b` then needs no matrix for each entry of the batch.
Value multiply_all_rows(const Value& a, const Value& b) {
  Extents sizes = extents(a);
  const Extent rows = merged_extent(a, std::span(sizes).first(sizes.size() - 1));
  const Value tall = reshape(a, {rows, sizes.back()});
  sizes.back() = extents(b).back();
  return reshape(matrix_product(tall, b), sizes);
}

}  // namespace

Value bilinear_jvp(const JvpContext& op) {
  Value total;
  for (std::size_t i = 0; i < 2; ++i) {
    if (op.tangents[i].empty()) continue;
    std::vector<Value> operands = inputs_of(op.node());
    operands[i] = op.tangents[i];
    const Value term = apply_op(*op.node().op, operands, op.node().attributes);
    total = total.empty() ? term : total + term;
  }
  return total;
}

const Primitive kMatmul({
    .name = "matmul",
    .infer = infer_matmul,
    .evaluate = evaluate_matmul,
    .jvp = bilinear_jvp,
    .transpose = transpose_matmul,
    .coupled = coupled_in_matmul,
    .batch = batch_broadcasting,
    .maps_over_matrices = true,
});

Value matrix_product(const Value& a, const Value& b, bool transpose_a, bool transpose_b) {
  return apply_op(kMatmul, {a, b}, with_ints({transpose_a, transpose_b}));
}

}  // namespace detail

using namespace detail;

Value matmul(const Operand& a, const Operand& b) {
  const CallSite site(a);
  const Value& first = require_value("matmul", a);
  const Value& second = require_value("matmul", b);
  const bool is_row = first.shape().rank() == 1;
  const bool is_column = second.shape().rank() == 1;
  const Value left = is_row ? expand_dims(first, 0) : first;
  const Value right = is_column ? expand_dims(second, 1) : second;
  Value product = left.shape().rank() > 2 && right.shape().rank() == 2
                      ? multiply_all_rows(left, right)
                      : matrix_product(left, right);
  if (is_row) product = squeeze(product, -2);
  return is_column ? squeeze(product, -1) : product;
}

}  // namespace stitch
