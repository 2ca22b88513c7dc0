#include <stitch/ops/arithmetic.h>
#include <stitch/ops/decompositions.h>
#include <stitch/ops/linear_algebra.h>

#include "graph/src/reject.h"
#include "ops/src/decompositions/matrix_batch.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"
#include "support/lapack/blas.h"
#include "support/lapack/decompositions.h"

// The pseudoinverse and least squares are primitives, and not products of `svd`'s results, because
// they are smooth where singular values repeat and the vectors are not.

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kSidesMismatch =
    "the right-hand side must have the matrix's rows and leading axes";

// Singular values below this, relative to the largest, may come from rounding: of the elements to
// their type, or within the decomposition, which is in double.
template <class T>
double rank_cutoff(const MatrixBatch& batch) {
  const auto longer = static_cast<double>(std::max(batch.rows, batch.columns));
  return std::max(std::numeric_limits<T>::epsilon() * std::sqrt(batch.shorter),
                  std::numeric_limits<double>::epsilon() * longer);
}

class Pseudoinverter {
 public:
  Pseudoinverter(const MatrixBatch& batch, double cutoff)
      : batch_(batch),
        cutoff_(cutoff),
        solver_(batch.rows, batch.columns, true),
        values_(batch.shorter),
        u_(batch.rows * batch.shorter),
        vt_(batch.shorter * batch.columns),
        product_(batch.columns * batch.rows) {}

  template <class T>
  bool compute(const T* matrix, T* inverse) {
    if (!solver_.compute(matrix, values_.data(), u_.data(), vt_.data())) return false;
    const std::int64_t width = batch_.columns;
    std::int64_t rank = 0;
    for (; rank < batch_.shorter && values_[rank] > cutoff_ * values_[0]; ++rank) {
      for (std::int64_t j = 0; j < width; ++j) vt_[rank * width + j] /= values_[rank];
    }
    blas::multiply<double>({vt_.data(), width, true}, {u_.data(), batch_.shorter, true},
                           {width, batch_.rows, rank}, product_.data(), batch_.rows);
    std::ranges::copy(product_, inverse);
    return true;
  }

 private:
  const MatrixBatch& batch_;
  double cutoff_;
  blas::SingularValueSolver solver_;
  std::vector<double> values_, u_, vt_, product_;
};

Type infer_pinv(const Application& op) {
  op.require_inputs(1);
  const Type& matrices = infer_matrices(op, 0);
  const std::span<const Dim> sides = dims_of(matrices.shape).last(2);
  return {matrices.dtype, with_sides(matrices.shape, sides[1], sides[0])};
}

Array evaluate_pinv(const Evaluation& op) {
  const MatrixBatch batch(op);
  Array result = batch.make_result(batch.columns, batch.rows);
  const std::int64_t size = batch.rows * batch.columns;
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    T* inverses = result.mutable_values<T>().data();
    batch.for_each([&] { return Pseudoinverter(batch, rank_cutoff<T>(batch)); },
                   [&](Pseudoinverter& inverter, std::int64_t entry) {
                     const T* matrix = matrices + entry * size;
                     return !are_finite(matrix, size) ||
                            inverter.compute(matrix, inverses + entry * size);
                   });
  });
  return result;
}

// Golub and Pereyra's formula for P = pinv(A), at constant rank:
//   dP = -P dA P + P P' dA' (1 - A P) + (1 - P A) dA' P' P.
// Its products are ordered so that none is square in the longer side, if that is known.
Value pinv_jvp(const JvpContext& op) {
  const bool is_wide = column_count(op.output.shape()) != kDynamic &&
                       (row_count(op.output.shape()) == kDynamic ||
                        row_count(op.output.shape()) > column_count(op.output.shape()));
  const auto tall = [&](const Value& x) { return is_wide ? matrix_transpose(x) : x; };
  const Value a = tall(op.input(0));
  const Value p = tall(op.output);
  const Value change = tall(op.tangents[0]);
  const Value moved = matrix_product(p, change);
  const Value off_range =
      matrix_transpose(change) - matrix_product(matrix_product(change, a, true), p);
  const Value into_kernel = matrix_product(moved, p, true);
  return tall(matrix_product(matrix_product(p, p, false, true), off_range) + into_kernel -
              matrix_product(matrix_product(p, a), into_kernel) - matrix_product(moved, p));
}

const Primitive kPinv({
    .name = "pinv",
    .infer = infer_pinv,
    .evaluate = evaluate_pinv,
    .jvp = pinv_jvp,
    .batch = [](const BatchContext& op) { return pinv(op.operands[0]); },
    .maps_over_matrices = true,
});

bool is_side_of(const Shape& b, const Shape& a) {
  return b.rank() == a.rank() && compatible(with_sides(b, row_count(b), column_count(a)), a);
}

Type infer_lstsq(const Application& op) {
  op.require_inputs(2);
  const Type& matrices = infer_matrices(op, 0);
  const Type& sides = infer_matrices(op, 1);
  if (sides.dtype != matrices.dtype) op.fail_type("the types differ; convert one with cast()");
  if (!is_side_of(sides.shape, matrices.shape)) op.fail_shape(kSidesMismatch);
  return {sides.dtype,
          with_sides(sides.shape, dims_of(matrices.shape).back(), dims_of(sides.shape).back())};
}

// LAPACK scales all right-hand sides together, so one that is not finite is kept away from it.
template <class T>
bool solve_finite_sides(blas::LeastSquaresSolver& solver, const MatrixBatch& batch, const T* matrix,
                        std::span<const T> b, std::span<T> x) {
  if (are_finite(b.data(), std::ssize(b))) return solver.compute(matrix, b.data(), x.data());
  const std::size_t width = b.size() / batch.rows;
  std::vector<bool> is_spoilt(width);
  std::vector<T> finite(b.size());
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (std::isfinite(b[i])) {
      finite[i] = b[i];
    } else {
      is_spoilt[i % width] = true;
    }
  }
  const bool has_converged = solver.compute(matrix, finite.data(), x.data());
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (is_spoilt[i % width]) x[i] = kNan<T>;
  }
  return has_converged;
}

Array evaluate_lstsq(const Evaluation& op) {
  const MatrixBatch batch(op);
  if (!is_side_of(op.input(1).shape(), op.input(0).shape())) op.fail_shape(kSidesMismatch);
  const std::int64_t rows = batch.rows;
  const std::int64_t columns = batch.columns;
  const std::int64_t width = column_count(op.input(1).shape());
  if (!blas::fits_decomposition(std::max(rows, columns), width))
    op.fail_shape("the right-hand side is too large for LAPACK, whose indices have 32 bits");
  Array result = batch.make_result(columns, width);
  if (rows == 0 || width == 0) return Array::zeros(result.shape(), result.dtype());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    const std::span<const T> sides = op.input(1).values<T>();
    const std::span<T> solutions = result.mutable_values<T>();
    const auto solve_one = [&](blas::LeastSquaresSolver& solver, std::int64_t entry) {
      const T* matrix = matrices + entry * rows * columns;
      return !are_finite(matrix, rows * columns) ||
             solve_finite_sides(solver, batch, matrix,
                                sides.subspan(entry * rows * width, rows * width),
                                solutions.subspan(entry * columns * width, columns * width));
    };
    batch.for_each(
        [&] { return blas::LeastSquaresSolver(rows, columns, width, rank_cutoff<T>(batch)); },
        solve_one);
  });
  return result;
}

// The formula of `pinv_jvp`, applied to b.
Value lstsq_jvp(const JvpContext& op) {
  const Value a = op.input(0);
  const Value p = pinv(a);
  const Value& x = op.output;
  const Value& change = op.tangents[0];
  if (change.empty()) return matrix_product(p, op.tangents[1]);
  const Value residual = op.input(1) - matrix_product(a, x);
  const Value into_kernel = matrix_product(change, matrix_product(p, x, true), true);
  Value side = matrix_product(p, matrix_product(change, residual, true), true) -
               matrix_product(change, x) - matrix_product(a, into_kernel);
  if (!op.tangents[1].empty()) side += op.tangents[1];
  return matrix_product(p, side) + into_kernel;
}

const Primitive kLstsq({
    .name = "lstsq",
    .infer = infer_lstsq,
    .evaluate = evaluate_lstsq,
    .jvp = lstsq_jvp,
    .batch = [](const BatchContext& op) { return lstsq(op.operands[0], op.operands[1]); },
    .maps_over_matrices = true,
    .tuple = {.linear_operand = 1},
});

// Leading axes that `a` lacks become more columns of `b`, so that it is decomposed once.
Value broadcast_lstsq(const Value& a, const Value& b) {
  const int rank = b.shape().rank();
  if (rank > a.shape().rank()) {
    const Value moved = move_axis(b, 0, rank - 2);
    const Value x = broadcast_lstsq(a, merge_axes(moved, rank - 2, 2));
    Extents sizes = extents(x);
    sizes.back() = size(b, 0);
    sizes.emplace_back(size(b, -1));
    return move_axis(reshape(x, sizes), rank - 2, 0);
  }
  Extents leading = extents(a);
  const Extents of_b = extents(b);
  const std::size_t added = leading.size() - of_b.size();
  for (std::size_t i = 0; i + 2 < of_b.size(); ++i) {
    if (leading[added + i].fixed == 1) leading[added + i] = of_b[i];
  }
  const auto stretched = [&](const Value& x) {
    Extents sizes = leading;
    std::copy_n(extents(x).end() - 2, 2, sizes.end() - 2);
    return broadcast_to(x, sizes);
  };
  return apply_op(kLstsq, {stretched(a), stretched(b)});
}

}  // namespace
}  // namespace detail

using namespace detail;

Value inv(const Operand& a) {
  const CallSite site(a);
  const Value matrices = require_square("inv", require_floating("inv", a));
  return solve(matrices, eye(matrices.graph(), size(matrices, -1), matrices.dtype()));
}

Value pinv(const Operand& a) {
  const CallSite site(a);
  return apply_op(kPinv, {require_matrices("pinv", a)});
}

Value lstsq(const Operand& a, const Operand& b) {
  const CallSite site(a);
  const Value& matrices = require_matrices("lstsq", a);
  const Value& given = require_floating("lstsq", b);
  const bool is_vector = given.shape().rank() == 1;
  const Value sides = is_vector ? expand_dims(given, 1) : given;
  Shape leading = batch_shape(matrices.shape());
  if (given.shape().is_scalar() ||
      !compatible({row_count(sides.shape())}, {row_count(matrices.shape())}) ||
      !broadcast_into(leading, batch_shape(sides.shape()))) {
    reject<ShapeError>("lstsq: {}; got {} and {}", kSidesMismatch, describe(node_of(matrices)),
                       describe(node_of(given)));
  }
  const Value x = broadcast_lstsq(matrices, sides);
  return is_vector ? squeeze(x, -1) : x;
}

}  // namespace stitch
