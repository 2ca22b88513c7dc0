#include "ops/src/linear_algebra/matmul.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <cmath>

#include "graph/src/reject.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/sparse/compressed.h"

namespace stitch {
namespace detail {
namespace sparse {
namespace {

Type infer_sparse_matmul(const Application& op) {
  op.require_inputs(4);
  std::ignore = op.integer(0);
  const std::array<Shape, 2> shapes = {key_vector_shape(op, 2), Shape{kDynamic}};
  return infer_from_values(op, shapes, shape_of(std::array{dim_of_operand(op, 3)}));
}

Type infer_sparse_reach(const Application& op) {
  op.require_inputs(3);
  std::ignore = op.integer(0);
  key_vector_shape(op, 1);
  return infer_from_values(op, std::array{Shape{kDynamic}},
                           shape_of(std::array{dim_of_operand(op, 2)}));
}

// The keys that make a vector a matrix of one column.
Value column_keys(const Value& vector) {
  return arange(vector.graph(), extents(vector).back()) * key_of(1, 0);
}

Value transpose_sparse_matmul(const Operation& op, const Value& cotangent, std::size_t operand) {
  const bool is_transposed = op.integer(0) != 0;
  const Value x = op.input(1);
  const Value keys = op.input(2);
  if (operand == 1) {
    return summed_over_batch(apply_op(kSparseMatmul, {op.input(0), cotangent, keys, size(x, -1)},
                                      with_ints({!is_transposed})),
                             x);
  }
  const Value& by_column = is_transposed ? cotangent : x;
  const Value& by_row = is_transposed ? x : cotangent;
  return summed_over_batch(
      apply_op(kSampledProduct,
               {by_column, by_row, keys, column_keys(by_column), column_keys(by_row)},
               with_ints({0})),
      op.input(0));
}

bool is_finite_constant(const Node& node) {
  if (!node.is(kConstant)) return false;
  bool is_finite = false;
  dispatch_floating(node.dtype(), [&]<class T>(T) {
    is_finite = std::ranges::all_of(node.attributes->array.values<T>(),
                                    [](T value) { return std::isfinite(value); });
  });
  return is_finite;
}

// Which entries lie in the live rows or columns.
Value live_entries(const Value& keys, const Value& is_live, bool is_by_row) {
  const Value index = is_by_row ? floor_divide(keys, key_of(1, 0)) : remainder(keys, key_of(1, 0));
  return gather(pad(is_live, 0, 1, -1), select(keys < 0, -1, index), -1);
}

Value coupled_in_sparse_matmul(const Operation& op, std::size_t from, const Value& is_live,
                               std::size_t to) {
  // Finite values need no zeroing, which would cost more than the product.
  if (to == 0 && is_finite_constant(op.node().input(0))) return any(is_live);
  const Value keys = op.input(2);
  const auto is_by_row = [&](std::size_t part) { return (part != 1) == (op.integer(0) == 0); };
  const Value full = conform(is_live, from == Rules::kResult ? op.output : op.input(from));
  if (to == 0) return live_entries(keys, full, is_by_row(from));

  const Value flags = cast(full, DType::kFloat32);
  const Value count = to == 1 ? size(op.input(1), -1) : op.input(3);
  const AttributesPtr direction = with_ints({!is_by_row(to)});
  if (from != 0) return apply_op(kSparseReach, {flags, keys, count}, direction) > 0;
  const Value other = to == 1 ? op.input(3) : size(op.input(1), -1);
  const Value ones = broadcast_to(literal(flags, 1), {other});
  return apply_op(kSparseMatmul, {flags, ones, keys, count}, direction) > 0;
}

Value fixed_keys(const SparseValue& matrix, const Value& vector) {
  const Shape& shape = matrix.shape;
  if (shape.rank() != 2 || !shape.is_static() || std::max(shape[0], shape[1]) > kMaxCount) {
    reject<ShapeError>("matmul: a sparse matrix needs two fixed sizes below 2^31, but has shape {}",
                       to_string(shape));
  }
  const std::size_t count = matrix.rows.size();
  if (matrix.columns.size() != count || !compatible(matrix.values.shape(), {count})) {
    reject<ShapeError>(
        "matmul: a sparse matrix needs a row and a column for each value, but has {} rows, {} "
        "columns and the values {}",
        count, matrix.columns.size(), describe(node_of(matrix.values)));
  }
  Array keys = Array::uninitialized({count}, DType::kInt64);
  const std::span<std::int64_t> written = keys.mutable_values<std::int64_t>();
  for (std::size_t k = 0; k < count; ++k) {
    const std::int64_t row = matrix.rows[k];
    const std::int64_t column = matrix.columns[k];
    if (row < 0 || row >= shape[0] || column < 0 || column >= shape[1]) {
      reject<ShapeError>("matmul: the entry ({}, {}) is outside a sparse matrix of shape {}", row,
                         column, to_string(shape));
    }
    written[k] = key_of(row, column);
  }
  return vector.graph().constant(keys);
}

// An entry outside the matrix gets the largest key, which all kernels refuse.
Value computed_keys(const SparseValue::Computed& pattern) {
  const Value& rows = pattern.rows;
  const Value& columns = pattern.columns;
  for (const Value& part : {rows, columns, pattern.shape}) {
    if (part.empty() || part.dtype() != DType::kInt64 || part.shape().rank() != 1) {
      reject<TypeError>(
          "matmul: a computed pattern needs int64 vectors of rows, columns and sizes");
    }
  }
  const Value sizes = minimum(pattern.shape, kMaxCount);
  const Value has_key = rows >= 0 && rows < at(sizes, 0) && columns >= 0 && columns < at(sizes, 1);
  return select(has_key, rows * key_of(1, 0) + reshape(columns, extents(rows)),
                index_literal(rows, kKeyOutside));
}

}  // namespace

const Primitive kSparseReach({
    .name = "sparse_reach",
    .infer = infer_sparse_reach,
    .evaluate = analyse_and_run,
    .batch = batch_values,
});

}  // namespace sparse

const Primitive kSparseMatmul({
    .name = "sparse_matmul",
    .infer = sparse::infer_sparse_matmul,
    .evaluate = sparse::analyse_and_run,
    .jvp = bilinear_jvp,
    .transpose = sparse::transpose_sparse_matmul,
    .coupled = sparse::coupled_in_sparse_matmul,
    .batch = sparse::batch_values,
    .differentiable_operands = 2,
});

}  // namespace detail

using namespace detail;

Value matmul(const SparseValue& matrix, const Operand& dense) {
  const CallSite site(dense);
  Value x = require_value("matmul", dense);
  if (matrix.values.empty() || matrix.values.shape().rank() != 1) {
    reject<ShapeError>("matmul: the values of a sparse matrix must be a vector");
  }
  const Value keys = matrix.has_fixed_pattern() ? sparse::fixed_keys(matrix, x)
                                                : sparse::computed_keys(matrix.computed);
  const auto size_of_axis = [&](int axis) {
    const bool is_known = matrix.shape.rank() == 2 && matrix.shape[axis] != kDynamic;
    return is_known ? Extent(matrix.shape[axis]) : Extent(at(matrix.computed.shape, axis));
  };
  const Extent width = size_of_axis(1);
  const int rank = x.shape().rank();
  if (rank == 0 || !compatible({x.shape()[std::max(rank - 2, 0)]}, {width.fixed})) {
    reject<ShapeError>("matmul: a sparse matrix of shape {} cannot multiply {}",
                       to_string(matrix.shape), describe(node_of(x)));
  }
  // The op takes one vector or a batch of them, so the columns of all matrices become that batch.
  if (rank > 1) x = matrix_transpose(x);
  Extents sizes = extents(x);
  sizes.back() = width;
  // It checks a size that only a run can know.
  if (!x.shape().is_static() || width.fixed == kDynamic) x = reshape(x, sizes);
  if (rank > 2) x = merge_axes(x, 0, rank - 1);
  sizes.back() = size_of_axis(0);
  Value product = apply_op(kSparseMatmul, {matrix.values, x, keys, extent_value(x, sizes.back())},
                           with_ints({0}));
  if (rank > 2) product = reshape(product, sizes);
  return rank > 1 ? matrix_transpose(product) : product;
}

}  // namespace stitch
