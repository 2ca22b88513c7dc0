#include "ops/src/linear_algebra/factorizations.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <cmath>
#include <numeric>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/unrolled.h"
#include "ops/src/primitives.h"
#include "ops/src/reductions/compensated_sum.h"

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kNotSquare = "the last two axes must be those of a square matrix";
constexpr std::string_view kForeignFactors = "the factors do not belong to the matrices";

Shape pivot_shape(const Shape& matrices) {
  return shape_of(dims_of(matrices).first(matrices.rank() - 1));
}

Array evaluate_cholesky(const Evaluation& op) {
  const SquareBatch batch(op, 0);
  Array result = Array::uninitialized(op.input(0).shape(), op.node.dtype());
  const std::int64_t elements = batch.size * batch.size;
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* matrices = op.input(0).values<T>().data();
    T* factors = result.mutable_values<T>().data();
    const blas::Blocked<T> kernels = blocked<T>(op.runtime, batch.size);
    batch.for_each(op.runtime, [&](std::int64_t entry) {
      T* factor = factors + entry * elements;
      if (!kernels.cholesky(matrices + entry * elements, factor))
        std::fill_n(factor, elements, kNan<T>);
    });
  });
  return result;
}

// dA = dL L^T + L dL^T, so L^-1 dA L^-T is the lower triangular L^-1 dL plus its transpose.
Value cholesky_jvp(const JvpContext& op) {
  const Value& factor = op.output;
  // Small matrices keep to ops that compiled loops can unroll.
  constexpr std::int64_t kMaxComposedSize = 32;
  if (const std::int64_t size = row_count(factor.shape());
      size == kDynamic || size > kMaxComposedSize) {
    return cholesky_tangent(factor, op.tangents[0]);
  }
  const Value depth = depth_below_diagonal(factor);
  const Value change = select(depth >= 0, op.tangents[0], matrix_transpose(op.tangents[0]));
  const Value both = triangular_solve(factor, matrix_transpose(triangular_solve(factor, change)));
  return matmul(factor, select(depth > 0, both, select(depth == 0, 0.5 * both, 0)));
}

const Primitive kCholesky({
    .name = "cholesky",
    .infer =
        [](const Application& op) {
          op.require_inputs(1);
          return infer_square(op, 0);
        },
    .evaluate = evaluate_cholesky,
    .jvp = cholesky_jvp,
    .batch = [](const BatchContext& op) { return cholesky(op.operands[0]); },
    .unrolled = unrolled_cholesky,
    .maps_over_matrices = true,
});

Type infer_lu(const Application& op) {
  op.require_inputs(1);
  const Type type = infer_square(op, 0);
  return {.is_tuple = true, .elements = {type, {DType::kInt64, pivot_shape(type.shape)}}};
}

template <class T>
void lu_in_place(const blas::Blocked<T>& kernels, T* matrix, std::int64_t* pivots) {
  const std::int64_t size = kernels.size;
  if (std::all_of(matrix, matrix + size * size, [](T x) { return std::isfinite(x); })) {
    return kernels.lu(matrix, pivots);
  }
  std::fill_n(matrix, size * size, kNan<T>);
  std::iota(pivots, pivots + size, 0);
}

std::vector<Array> evaluate_lu(const Evaluation& op) {
  const SquareBatch batch(op, 0);
  Array factors = op.input(0);
  Array pivots = Array::uninitialized(pivot_shape(factors.shape()), DType::kInt64);
  std::int64_t* swaps = pivots.mutable_values<std::int64_t>().data();
  dispatch_floating(factors.dtype(), [&]<class T>(T) {
    T* matrices = factors.mutable_values<T>().data();
    const blas::Blocked<T> kernels = blocked<T>(op.runtime, batch.size);
    batch.for_each(op.runtime, [&](std::int64_t entry) {
      lu_in_place(kernels, matrices + entry * batch.size * batch.size, swaps + entry * batch.size);
    });
  });
  return {factors, pivots};
}

const Primitive kLu({
    .name = "lu",
    .infer = infer_lu,
    .unrolled = unrolled_lu,
    .differentiable_operands = 0,
    .maps_over_matrices = true,
    .tuple =
        {
            .evaluate = evaluate_lu,
            .batch =
                [](const BatchContext& op) {
                  return elements(apply_op(*op.node().op, op.operands));
                },
        },
});

Type infer_logdet(const Application& op) {
  const Type type = infer_square(op, 0);
  require_lu_factors(op, 1);
  return {type.dtype, batch_shape(type.shape)};
}

template <class T>
T log_determinant(const T* factors, const std::int64_t* pivots, std::int64_t size) {
  CompensatedSum total;
  bool is_negative = false;
  for (std::int64_t i = 0; i < size; ++i) {
    const double pivot = factors[i * size + i];
    if (pivot == 0) return kNan<T>;
    if ((pivot < 0) != (pivots[i] != i)) is_negative = !is_negative;
    total.add(std::log(std::abs(pivot)));
  }
  return is_negative ? kNan<T> : T(total.value());
}

Array evaluate_logdet(const Evaluation& op) {
  const SquareBatch batch(op, 1);
  const std::int64_t* pivots = checked_pivots(op, 2);
  Array result = Array::uninitialized(batch.leading, op.node.dtype());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* factors = op.input(1).values<T>().data();
    for (T& out : result.mutable_values<T>()) {
      out = log_determinant(factors, pivots, batch.size);
      factors += batch.size * batch.size;
      pivots += batch.size;
    }
  });
  return result;
}

// The trace of A^-1 dA, with one inverse for all directions.
Value logdet_jvp(const JvpContext& op) {
  const Value a = op.input(0);
  const Value identity = conform(eye(a.graph(), size(a, -1), a.dtype()), a);
  return sum(lu_solve(inputs_of(op.node()), identity, true) * op.tangents[0], {-2, -1});
}

const Primitive kLogdet({
    .name = "logdet",
    .infer = infer_logdet,
    .evaluate = evaluate_logdet,
    .jvp = logdet_jvp,
    .batch =
        [](const BatchContext& op) {
          return apply_op(*op.node().op, {op.batched(0), op.batched(1), op.batched(2)});
        },
    .unrolled = unrolled_logdet,
    .differentiable_operands = 1,
    .maps_over_matrices = true,
});

}  // namespace

std::vector<Value> with_lu_factors(const Value& a) {
  const Value factors = apply_op(kLu, {a});
  return {a, element(factors, 0), element(factors, 1)};
}

Type infer_square(const Application& op, std::size_t index) {
  if (!is_floating(op.dtype(index)))
    op.fail_type("it takes floating-point values; convert with cast()");
  if (!is_square(op.shape(index))) op.fail_shape(kNotSquare);
  return op.type(index);
}

void require_lu_factors(const Application& op, std::size_t first) {
  op.require_inputs(first + 2);
  const Type& matrices = op.type(first - 1);
  if (op.dtype(first) != matrices.dtype || op.dtype(first + 1) != DType::kInt64 ||
      !compatible(op.shape(first), matrices.shape) ||
      !compatible(op.shape(first + 1), pivot_shape(matrices.shape))) {
    op.fail(kForeignFactors);
  }
}

SquareBatch::SquareBatch(const Evaluation& op, std::size_t index)
    : leading(batch_shape(op.input(index).shape())),
      count(leading.element_count()),
      size(row_count(op.input(index).shape())) {
  if (!is_square(op.input(index).shape())) op.fail_shape(kNotSquare);
}

const std::int64_t* checked_pivots(const Evaluation& op, std::size_t index) {
  const Shape& factors = op.input(index - 1).shape();
  const std::span<const std::int64_t> pivots = op.input(index).values<std::int64_t>();
  const auto is_outside = [&](std::int64_t pivot) {
    return pivot < 0 || pivot >= row_count(factors);
  };
  if (op.input(index).shape() != pivot_shape(factors) || std::ranges::any_of(pivots, is_outside)) {
    op.fail(kForeignFactors);
  }
  return pivots.data();
}

}  // namespace detail

using namespace detail;

Value cholesky(const Operand& a) { return apply_to(kCholesky, a); }

Value logdet(const Operand& a) {
  const CallSite site(a);
  return apply_op(kLogdet,
                  with_lu_factors(require_square("logdet", require_floating("logdet", a))));
}

}  // namespace stitch
