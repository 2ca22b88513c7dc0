#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include "ops/src/linear_algebra/factorizations.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"

// The derivative of a Cholesky factor L, as a linear map between lower triangles, and its
// transpose. Each takes 2/3 n^3 operations, where general solves and products take 4 n^3.
//
//   tangent X of C:     X L' + L X' = C
//   cotangent A of B:   (A + A') L = B      in the lower triangle, for both

namespace stitch::detail {
namespace {

constexpr std::string_view kOtherFactor = "the change must have the type and shape of the factor";

extern const Primitive kCholeskyDerivative;

Value through_factor(const Value& x, const Value& factor, bool is_transposed) {
  return element(
      apply_op(kCholeskyDerivative, {conform(x, factor), factor}, with_ints({is_transposed})), 0);
}

Value lower_part(const Value& a) { return select(depth_below_diagonal(a) >= 0, a, 0); }
Value plus_own_transpose(const Value& a) { return a + matrix_transpose(a); }

Type infer_cholesky_derivative(const Application& op) {
  op.require_inputs(2);
  std::ignore = op.integer(0);
  const Type factor = infer_square(op, 1);
  if (op.dtype(0) != factor.dtype || !compatible(op.shape(0), factor.shape)) op.fail(kOtherFactor);
  return {.is_tuple = true, .elements = {factor}};
}

std::vector<Array> evaluate_cholesky_derivative(const Evaluation& op) {
  const SquareBatch batch(op, 1);
  if (op.input(0).shape() != op.input(1).shape()) op.fail_shape(kOtherFactor);
  Array result = Array::uninitialized(op.input(1).shape(), op.input(1).dtype());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* given = op.input(0).values<T>().data();
    const T* factors = op.input(1).values<T>().data();
    T* out = result.mutable_values<T>().data();
    const blas::Blocked<T> kernels = blocked<T>(op.runtime, batch.size);
    batch.for_each(op.runtime, [&](std::int64_t entry) {
      const std::int64_t first = entry * batch.size * batch.size;
      if (op.integer(0) != 0) {
        kernels.cholesky_cotangent(factors + first, given + first, out + first);
      } else {
        kernels.cholesky_tangent(factors + first, given + first, out + first);
      }
    });
  });
  return {result};
}

// A change of L moves to the right-hand side of either equation.
std::vector<Value> cholesky_derivative_jvp(const JvpContext& op) {
  const bool is_transposed = op.integer(0) != 0;
  Value change = op.tangents[0];
  if (!op.tangents[1].empty()) {
    const Value result = element(op.output, 0);
    const Value moved = lower_part(op.tangents[1]);
    const Value term = is_transposed
                           ? matrix_product(plus_own_transpose(result), moved)
                           : plus_own_transpose(matrix_product(result, moved, false, true));
    change = change.empty() ? -term : change - term;
  }
  return {through_factor(change, op.input(1), is_transposed)};
}

// Each matrix of a batch is a problem of its own, and is used if any of its elements is.
std::vector<Masked> cholesky_derivative_vjp(const VjpContext& op) {
  const bool is_transposed = op.integer(0) != 0;
  const Value factor = op.input(1);
  Value is_live = depth_below_diagonal(factor) >= 0;
  const Value& is_used = op.masked_cotangents[0].is_live;
  if (!is_used.empty()) {
    is_live = is_live &&
              (is_used.shape().rank() <= 2 ? any(is_used) : any(is_used, {-2, -1}, KeepDims::kYes));
  }
  const Value adjoint = through_factor(op.cotangents[0], factor, !is_transposed);
  std::vector<Masked> cotangents(2);
  cotangents[0] = {is_used.empty() ? adjoint : select(is_live, adjoint, 0), is_live};
  if (op.is_wanted[1]) {
    const Value result = element(op.output, 0);
    const Value product = is_transposed ? matrix_product(plus_own_transpose(result), adjoint)
                                        : matrix_product(plus_own_transpose(adjoint), result);
    cotangents[1] = {select(is_live, -product, 0), is_live};
  }
  return cotangents;
}

// Operands: the tangent or cotangent, and the factor. ints: whether it is the transpose. Like
// `solve`, it gives a tuple of one.
const Primitive kCholeskyDerivative({
    .name = "cholesky_derivative",
    .infer = infer_cholesky_derivative,
    .maps_over_matrices = true,
    .tuple = {.evaluate = evaluate_cholesky_derivative,
              .jvp = cholesky_derivative_jvp,
              .masked_vjp = cholesky_derivative_vjp,
              .batch =
                  [](const BatchContext& op) {
                    return std::vector{
                        through_factor(op.batched(0), op.batched(1), op.integer(0) != 0)};
                  },
              .linear_operand = 0},
});

}  // namespace

Value cholesky_tangent(const Value& factor, const Value& change) {
  return through_factor(change, factor, false);
}

}  // namespace stitch::detail
