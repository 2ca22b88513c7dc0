#include <stitch/ops/arithmetic.h>
#include <stitch/ops/decompositions.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include "ops/src/decompositions/matrix_batch.h"
#include "ops/src/decompositions/ties.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/shapes/sizes.h"
#include "support/lapack/decompositions.h"

// Eigenvalues and singular values. The first result of each op is the values; the vectors follow if
// `ints[0]` is not zero.

namespace stitch {
namespace detail {
namespace {

// The largest element alone would not do: in vectors such as (1, -1), rounding would pick it.
template <class T>
void settle_signs(T* left, T* right, std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  constexpr T kNearlyLargest = 0.9;
  for (std::int64_t j = 0; j < depth; ++j) {
    T largest = 0;
    for (std::int64_t i = 0; i < rows; ++i)
      largest = std::max(largest, std::abs(left[i * depth + j]));
    const T* leader = left + j;
    while (std::abs(*leader) < kNearlyLargest * largest) leader += depth;
    if (*leader < 0) negate_pair(left, right, rows, depth, columns, j);
  }
}

// The results of the same op with vectors.
std::vector<Value> with_vectors(const Operation& op) {
  return elements(op.integer(0) != 0
                      ? op.output
                      : apply_op(*op.node().op, inputs_of(op.node()), with_ints({1})));
}

Type infer_eigh(const Application& op) {
  op.require_inputs(1);
  const Type matrices = infer_square(op, 0);
  const Dim size = dims_of(matrices.shape).back();
  Type type{.is_tuple = true, .elements = {{matrices.dtype, with_sides(matrices.shape, 1, size)}}};
  if (op.integer(0) != 0) type.elements.push_back(matrices);
  return type;
}

std::vector<Array> evaluate_eigh(const Evaluation& op) {
  const std::int64_t size = SquareBatch(op, 0).size;
  const MatrixBatch batch(op);
  const bool wants_vectors = op.integer(0) != 0;
  const std::int64_t kept = wants_vectors ? size : 0;
  std::vector results = {batch.make_result(1, size), batch.make_result(size, kept)};
  dispatch_floating(op.input(0).dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    T* values = results[0].mutable_values<T>().data();
    T* vectors = results[1].mutable_values<T>().data();
    const auto decompose = [&](blas::SymmetricEigensolver& solver, std::int64_t entry) {
      const T* matrix = matrices + entry * size * size;
      for (std::int64_t row = 0; row < size; ++row) {
        if (!are_finite(matrix + row * size, row + 1)) return true;
      }
      T* own = vectors + entry * size * kept;
      if (!solver.compute(matrix, values + entry * size, own)) return false;
      settle_signs<T>(own, nullptr, size, kept, 0);
      return true;
    };
    batch.for_each([&] { return blas::SymmetricEigensolver(size, wants_vectors); }, decompose);
  });
  results.resize(wants_vectors ? 2 : 1);
  return results;
}

// With E = V' dA V, dw is the diagonal of E, and dV = V (E[i, j] / (w[j] - w[i])).
std::vector<Value> eigh_jvp(const JvpContext& op) {
  const Value values = element(op.output, 0);
  const Value vectors = with_vectors(op)[1];
  const Value& given = op.tangents[0];
  const Value change = select(depth_below_diagonal(given) >= 0, given, matrix_transpose(given));
  const Value moved = matrix_product(change, vectors);
  std::vector tangents = {
      shared_among_ties(sum(vectors * moved, -2, KeepDims::kYes), values, false)};
  if (op.integer(0) == 0) return tangents;
  const Value coupling = matrix_product(vectors, moved, true);
  tangents.push_back(
      matrix_product(vectors, mixing(coupling, values - matrix_transpose(values), values)));
  return tangents;
}

const Primitive kEigh({
    .name = "eigh",
    .infer = infer_eigh,
    .maps_over_matrices = true,
    .tuple = {.evaluate = evaluate_eigh, .jvp = eigh_jvp, .batch = batch_decomposition},
});

Type infer_svd(const Application& op) {
  op.require_inputs(2);
  const Type& matrices = infer_matrices(op, 0);
  const std::span<const Dim> sides = dims_of(matrices.shape).last(2);
  const Dim count = dim_of_operand(op, 1);
  Type type{.is_tuple = true, .elements = {{matrices.dtype, with_sides(matrices.shape, 1, count)}}};
  if (op.integer(0) != 0) {
    type.elements.push_back({matrices.dtype, with_sides(matrices.shape, sides[0], count)});
    type.elements.push_back({matrices.dtype, with_sides(matrices.shape, count, sides[1])});
  }
  return type;
}

std::vector<Array> evaluate_svd(const Evaluation& op) {
  const MatrixBatch batch(op);
  batch.require_shorter_side(1);
  const std::int64_t rows = batch.rows;
  const std::int64_t columns = batch.columns;
  const bool wants_vectors = op.integer(0) != 0;
  const std::int64_t kept = wants_vectors ? batch.shorter : 0;
  std::vector results = {batch.make_result(1, batch.shorter), batch.make_result(rows, kept),
                         batch.make_result(kept, columns)};
  dispatch_floating(op.input(0).dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    T* values = results[0].mutable_values<T>().data();
    T* lefts = results[1].mutable_values<T>().data();
    T* rights = results[2].mutable_values<T>().data();
    const auto decompose = [&](blas::SingularValueSolver& solver, std::int64_t entry) {
      const T* matrix = matrices + entry * rows * columns;
      if (!are_finite(matrix, rows * columns)) return true;
      T* u = lefts + entry * rows * kept;
      T* vt = rights + entry * kept * columns;
      if (!solver.compute(matrix, values + entry * batch.shorter, u, vt)) return false;
      settle_signs(u, vt, rows, kept, columns);
      return true;
    };
    batch.for_each([&] { return blas::SingularValueSolver(rows, columns, wants_vectors); },
                   decompose);
  });
  results.resize(wants_vectors ? 3 : 1);
  return results;
}

// The tangent of the `vectors` of one side. They turn among themselves by `turn`, and if they do
// not span their space they also move out of it, with the part of `moved` that lies outside.
Value singular_vectors_tangent(const Value& vectors, const Value& turn, const Value& moved,
                               const Value& coupling, const Value& values) {
  Value inside = matrix_product(vectors, turn);
  const std::span<const Dim> sides = dims_of(vectors.shape()).last(2);
  if (sides[0] == sides[1]) return inside;
  const Value outside =
      (moved - matrix_product(vectors, coupling)) / nan_if_negligible(values, values);
  return inside + select(size(vectors, -2) > size(vectors, -1), outside, 0);
}

// With P = U' dA V, ds is the diagonal of P. Its symmetric part turns U and V alike, and its
// antisymmetric part turns them against each other.
std::vector<Value> svd_jvp(const JvpContext& op) {
  const Value values = element(op.output, 0);
  const std::vector<Value> all = with_vectors(op);
  const Value& u = all[1];
  const Value v = matrix_transpose(all[2]);
  const Value moved = matrix_product(op.tangents[0], v);
  Value of_values = shared_among_ties(sum(u * moved, -2, KeepDims::kYes), values, true);
  if (op.integer(0) == 0) return {of_values};

  const Value coupling = matrix_product(u, moved, true);
  const Value mirrored = matrix_transpose(coupling);
  const Value alike =
      mixing(0.5 * (coupling + mirrored), values - matrix_transpose(values), values);
  const Value against =
      mixing(0.5 * (coupling - mirrored), values + matrix_transpose(values), values);
  return {of_values, singular_vectors_tangent(u, alike + against, moved, coupling, values),
          matrix_transpose(singular_vectors_tangent(
              v, alike - against, matrix_product(op.tangents[0], u, true), mirrored, values))};
}

// Operand 1 is the size of the shorter side.
const Primitive kSvd({
    .name = "svd",
    .infer = infer_svd,
    .differentiable_operands = 1,
    .maps_over_matrices = true,
    .tuple = {.evaluate = evaluate_svd, .jvp = svd_jvp, .batch = batch_decomposition},
});

Value apply_eigh(std::string_view call, const Operand& a, int wants_vectors) {
  return apply_op(kEigh, {require_square(call, require_floating(call, a))},
                  with_ints({wants_vectors}));
}

Value apply_svd(std::string_view call, const Operand& a, int wants_vectors) {
  const Value& matrices = require_matrices(call, a);
  return apply_op(kSvd, {matrices, shorter_side(matrices)}, with_ints({wants_vectors}));
}

}  // namespace
}  // namespace detail

using namespace detail;

Eigensystem eigh(const Operand& a) {
  const CallSite site(a);
  const Value results = apply_eigh("eigh", a, 1);
  return {squeeze(element(results, 0), -2), element(results, 1)};
}

Value eigvalsh(const Operand& a) {
  const CallSite site(a);
  return squeeze(element(apply_eigh("eigvalsh", a, 0), 0), -2);
}

SingularSystem svd(const Operand& a) {
  const CallSite site(a);
  const Value results = apply_svd("svd", a, 1);
  return {element(results, 1), squeeze(element(results, 0), -2), element(results, 2)};
}

Value svdvals(const Operand& a) {
  const CallSite site(a);
  return squeeze(element(apply_svd("svdvals", a, 0), 0), -2);
}

}  // namespace stitch
