#include "ops/src/decompositions/matrix_batch.h"

#include <stitch/ops/arithmetic.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"
#include "support/lapack/decompositions.h"

namespace stitch::detail {

const Value& require_matrices(std::string_view call, const Operand& a) {
  const Value& matrices = require_floating(call, a);
  if (matrices.shape().rank() < 2)
    reject<ShapeError>("{}: {} must have at least two axes", call, describe(node_of(matrices)));
  return matrices;
}

Value shorter_side(const Value& a) {
  const std::span<const Dim> sides = dims_of(a.shape()).last(2);
  if (sides[0] == sides[1]) return size(a, -1);
  if (is_symbol(sides[0]) || is_symbol(sides[1])) return minimum(size(a, -2), size(a, -1));
  return index_literal(a, std::min(sides[0], sides[1]));
}

const Type& infer_matrices(const Application& op, std::size_t index) {
  if (!is_floating(op.dtype(index)))
    op.fail_type("it takes floating-point values; convert with cast()");
  if (op.shape(index).rank() < 2) op.fail_shape("a matrix needs two axes");
  return op.type(index);
}

Shape with_sides(const Shape& matrices, Dim rows, Dim columns) {
  return with_dim(with_dim(matrices, matrices.rank() - 2, rows), matrices.rank() - 1, columns);
}

std::vector<Value> batch_decomposition(const BatchContext& op) {
  return elements(apply_op(*op.node().op, op.operands, op.node().attributes));
}

double rounding_tolerance(DType dtype) {
  constexpr double kUlps = 32;
  return kUlps * (dtype == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                           : std::numeric_limits<double>::epsilon());
}

MatrixBatch::MatrixBatch(const Evaluation& evaluation)
    : op(evaluation),
      count(batch_shape(op.input(0).shape()).element_count()),
      rows(row_count(op.input(0).shape())),
      columns(column_count(op.input(0).shape())),
      shorter(std::min(rows, columns)) {
  if (!blas::fits_decomposition(rows, columns))
    op.fail_shape("the matrix is too large for LAPACK, whose indices have 32 bits");
}

void MatrixBatch::require_shorter_side(std::size_t operand) const {
  if (size_of_operand(op, operand) != shorter)
    op.fail_shape("the size must be that of the matrix's shorter side");
}

Array MatrixBatch::make_result(std::int64_t result_rows, std::int64_t result_columns) const {
  const Array& matrices = op.input(0);
  Array result = Array::uninitialized(with_sides(matrices.shape(), result_rows, result_columns),
                                      matrices.dtype());
  dispatch_floating(result.dtype(),
                    [&]<class T>(T) { std::ranges::fill(result.mutable_values<T>(), kNan<T>); });
  return result;
}

}  // namespace stitch::detail
