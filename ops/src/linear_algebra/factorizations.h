#pragma once

#include <limits>

#include "ops/src/chunks.h"
#include "ops/src/linear_algebra/matrices.h"

// What ops that factor square matrices, or solve with them, share.

namespace stitch::detail {

/// A batch of matrices, their LU factors and their pivots. Ops take all three as operands: kernels
/// read the last two, and derivatives flow through the first, so that they factor nothing again.
std::vector<Value> with_lu_factors(const Value& a);

/// The x with a x = b, or with a^T x = b. All have the same leading axes.
Value lu_solve(std::span<const Value> factored, const Value& b, bool is_transposed);

/// The change of a Cholesky factor for a change of its matrix, of which the lower triangle is read.
Value cholesky_tangent(const Value& factor, const Value& change);

/// The type of operand `index`, which must be a batch of square floating-point matrices.
Type infer_square(const Application& op, std::size_t index);
/// Checks that the factors and pivots, from operand `first` on, belong to matrices like `first -
/// 1`.
void require_lu_factors(const Application& op, std::size_t first);

/// An operand of a kernel that must be a batch of square matrices.
struct SquareBatch {
  SquareBatch(const Evaluation& op, std::size_t index);

  /// Calls task(entry) for each matrix, on the session's threads.
  template <class Task>
  void for_each(Runtime& runtime, const Task& task) const {
    constexpr double kCallCost = 500;
    const auto edge = static_cast<double>(size);
    for_each_chunk(runtime, size == 0 ? 0 : count, kCallCost + edge * edge * edge / 8,
                   [&](std::int64_t first, std::int64_t end) {
                     for (std::int64_t entry = first; entry < end; ++entry) task(entry);
                   });
  }

  Shape leading;
  std::int64_t count;
  std::int64_t size;
};

/// The pivots, operand `index`, of the factors that precede them. A feed may have replaced them, so
/// they are checked.
const std::int64_t* checked_pivots(const Evaluation& op, std::size_t index);

template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

}  // namespace stitch::detail
