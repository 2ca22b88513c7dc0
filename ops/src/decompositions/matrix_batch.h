#pragma once

#include <algorithm>
#include <cmath>

#include "ops/src/linear_algebra/factorizations.h"

// What the decompositions of rectangular matrices share. They give vectors of values as matrices of
// one row, so that each result has the batch in the same axes.

namespace stitch::detail {

/// The operand of a public function. Throws unless it is floating-point and has two axes or more.
const Value& require_matrices(std::string_view call, const Operand& a);
/// The smaller of the numbers of rows and of columns, as an int64 scalar.
Value shorter_side(const Value& a);

/// The type of operand `index`, which must be a batch of floating-point matrices.
const Type& infer_matrices(const Application& op, std::size_t index);
/// `matrices` with other sizes on the last two axes.
Shape with_sides(const Shape& matrices, Dim rows, Dim columns);
/// The batch rule of an op with several results, whose operands after the first are sizes.
std::vector<Value> batch_decomposition(const BatchContext& op);

/// The relative distance below which two computed numbers of that type cannot be told apart.
double rounding_tolerance(DType dtype);

/// Operand 0 of a kernel.
struct MatrixBatch {
  explicit MatrixBatch(const Evaluation& evaluation);

  /// Checks the operand that `shorter_side` made.
  void require_shorter_side(std::size_t operand) const;
  /// Full of NaN, which a matrix that is not finite leaves as it is.
  [[nodiscard]] Array make_result(std::int64_t result_rows, std::int64_t result_columns) const;

  /// Calls task(solver, entry) for each matrix that has elements, on the session's threads. Each
  /// thread has its own solver. The task returns false if LAPACK did not converge.
  template <class MakeSolver, class Task>
  void for_each(const MakeSolver& make_solver, const Task& task) const {
    constexpr double kCallCost = 4000;
    if (op.input(0).size() == 0) return;
    const double cost = kCallCost + 4 * static_cast<double>(rows * columns * shorter);
    for_each_chunk(op.runtime, count, cost, [&](std::int64_t first, std::int64_t end) {
      auto solver = make_solver();
      for (std::int64_t entry = first; entry < end; ++entry) {
        if (!task(solver, entry)) op.fail("LAPACK's iteration did not converge");
      }
    });
  }

  const Evaluation& op;
  std::int64_t count;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t shorter;
};

template <class T>
bool are_finite(const T* elements, std::int64_t count) {
  return std::all_of(elements, elements + count, [](T x) { return std::isfinite(x); });
}

/// Negates one column of `left`, which is [rows, depth], and that row of `right`, which is [depth,
/// columns]. Their product stays the same.
template <class T>
void negate_pair(T* left, T* right, std::int64_t rows, std::int64_t depth, std::int64_t columns,
                 std::int64_t which) {
  // A subtraction leaves no negative zeros.
  for (std::int64_t i = 0; i < rows; ++i) left[i * depth + which] = 0 - left[i * depth + which];
  for (std::int64_t j = 0; j < columns; ++j)
    right[which * columns + j] = 0 - right[which * columns + j];
}

}  // namespace stitch::detail
