#pragma once

#include <functional>

#include "support/lapack/blas.h"

// Factorisations of contiguous square matrices, in blocks that threads share. The blocks depend on
// the sizes alone, and no two tasks write one element, so the bits do not depend on the threads.

namespace stitch::blas {

/// Runs task(0) to task(count - 1), in any order. An empty one runs them on the calling thread.
using ParallelFor =
    std::function<void(std::size_t count, const std::function<void(std::size_t)>& task)>;

template <class T>
struct Blocked {
  /// Writes the L with L L' = `matrix`, of which the lower triangle is read. It has zeros above the
  /// diagonal. Returns false, and leaves no factor, unless the matrix is positive definite.
  bool cholesky(const T* matrix, T* lower) const;
  /// Writes the change X of such a factor for a change of the matrix: X L' + L X' = `change`. Only
  /// lower triangles are read, and the result has zeros above its diagonal.
  void cholesky_tangent(const T* lower, const T* change, T* result) const;
  /// The transpose of that linear map between lower triangles.
  void cholesky_cotangent(const T* lower, const T* cotangent, T* result) const;

  /// As `factor_lu_panel`.
  void lu(T* matrix, std::int64_t* swaps) const;
  /// Replaces the columns b by the x with triangle x = b.
  void solve(const Triangular<T>& triangle, const RightSide<T>& b) const;
  /// Writes a a', for an `a` of `depth` columns, at half the cost of a product.
  void symmetric_product(const Factor<T>& a, std::int64_t depth, T* result) const;

  std::int64_t size;
  ParallelFor threads;
};

}  // namespace stitch::blas
