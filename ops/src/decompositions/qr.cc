#include <stitch/ops/arithmetic.h>
#include <stitch/ops/decompositions.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "ops/src/decompositions/matrix_batch.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/shapes/sizes.h"
#include "support/lapack/decompositions.h"

namespace stitch {
namespace detail {
namespace {

Type infer_qr(const Application& op) {
  op.require_inputs(2);
  const Type& matrices = infer_matrices(op, 0);
  const std::span<const Dim> sides = dims_of(matrices.shape).last(2);
  const Dim count = dim_of_operand(op, 1);
  return {.is_tuple = true,
          .elements = {{matrices.dtype, with_sides(matrices.shape, sides[0], count)},
                       {matrices.dtype, with_sides(matrices.shape, count, sides[1])}}};
}

std::vector<Array> evaluate_qr(const Evaluation& op) {
  const MatrixBatch batch(op);
  batch.require_shorter_side(1);
  const std::int64_t rows = batch.rows;
  const std::int64_t columns = batch.columns;
  const std::int64_t depth = batch.shorter;
  std::vector results = {batch.make_result(rows, depth), batch.make_result(depth, columns)};
  dispatch_floating(op.input(0).dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    T* lefts = results[0].mutable_values<T>().data();
    T* rights = results[1].mutable_values<T>().data();
    const auto decompose = [&](blas::QrSolver& solver, std::int64_t entry) {
      const T* matrix = matrices + entry * rows * columns;
      if (!are_finite(matrix, rows * columns)) return true;
      T* q = lefts + entry * rows * depth;
      T* r = rights + entry * depth * columns;
      solver.compute(matrix, q, r);
      for (std::int64_t i = 0; i < depth; ++i) {
        if (r[i * columns + i] < 0) negate_pair(q, r, rows, depth, columns, i);
      }
      return true;
    };
    batch.for_each([&] { return blas::QrSolver(rows, columns); }, decompose);
  });
  return results;
}

// Q follows from the first k columns A1 = Q R1. With X = dA1 R1^-1, Q'X is the antisymmetric Q'dQ
// plus the upper triangular dR1 R1^-1, so its lower triangle gives Q'dQ.
std::vector<Value> qr_jvp(const JvpContext& op) {
  const Value q = element(op.output, 0);
  const Value r = element(op.output, 1);
  const Value& change = op.tangents[0];
  const auto leading = [&](const Value& matrix) {
    const std::span<const Dim> sides = dims_of(r.shape()).last(2);
    return sides[0] == sides[1] ? matrix : gather(matrix, arange(r.graph(), op.input(1)), -1);
  };
  // A column that depends on those before it leaves only rounding errors on the diagonal.
  const Value triangle = leading(r);
  const Value depth = depth_below_diagonal(triangle);
  const Value limit = rounding_tolerance(r.dtype()) * max(abs(triangle), -2, KeepDims::kYes);
  const Value regular = select(depth == 0 && triangle <= limit, kNan<double>, triangle);

  const Value x = matrix_transpose(
      triangular_solve(matrix_transpose(regular), matrix_transpose(leading(change))));
  const Value inside = matrix_product(q, x, true);
  const Value lower = select(depth > 0, inside, 0);
  const Value turn = lower - matrix_transpose(lower);
  const Value of_r = matrix_product(q, change, true) - matrix_product(turn, r);
  return {x + matrix_product(q, turn - inside), select(depth_below_diagonal(r) <= 0, of_r, 0)};
}

// Operand 1 is the size of the shorter side.
const Primitive kQr({
    .name = "qr",
    .infer = infer_qr,
    .differentiable_operands = 1,
    .maps_over_matrices = true,
    .tuple = {.evaluate = evaluate_qr, .jvp = qr_jvp, .batch = batch_decomposition},
});

}  // namespace
}  // namespace detail

using namespace detail;

QrFactors qr(const Operand& a) {
  const CallSite site(a);
  const Value& matrices = require_matrices("qr", a);
  const Value results = apply_op(kQr, {matrices, shorter_side(matrices)});
  return {element(results, 0), element(results, 1)};
}

}  // namespace stitch
