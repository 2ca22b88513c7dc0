#pragma once

#include <cstddef>
#include <span>
#include <vector>

// The seam between the solver and its linear algebra. The solver reaches a Hessian and its factor
// only through these two classes, so another storage, such as a sparse one, changes nothing else.

namespace stitch::fit::numeric {

/// A symmetric matrix. It is stored dense, and keeps its memory when it changes size.
class SymmetricMatrix {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] double diagonal(std::size_t i) const { return elements_[i * size_ + i]; }
  /// Writes row `i`, which is also column `i`.
  void row(std::size_t i, std::span<double> result) const;
  /// The largest magnitude in row `i`.
  [[nodiscard]] double largest_in_row(std::size_t i) const;
  /// Whether the rows and columns `indices` meet in finite elements only.
  [[nodiscard]] bool is_finite(std::span<const std::size_t> indices) const;

  /// result = matrix vector. Columns are skipped where `vector` is 0, and need not be finite there.
  void multiply(std::span<const double> vector, std::span<double> result) const;

  /// Becomes the rows and columns `indices` of `whole`. With `factors`, which has an element per
  /// index, it becomes D whole D for that diagonal D.
  void assign_part(const SymmetricMatrix& whole, std::span<const std::size_t> indices,
                   std::span<const double> factors = {});
  void clear() { dense(0); }
  /// Takes that size, and gives all elements row by row, for an objective to fill in.
  std::span<double> dense(std::size_t size);

  /// The rising indices of a largest part whose Cholesky pivots all exceed `threshold`.
  [[nodiscard]] std::vector<std::size_t> independent_rows(double threshold) const;

 private:
  friend class Cholesky;
  std::size_t size_ = 0;
  std::vector<double> elements_;
};

/// The factor L of a positive definite matrix L L'. Its memory is reused.
class Cholesky {
 public:
  /// Factors `matrix` + `shift` I. Returns false unless that is positive definite.
  bool factor(const SymmetricMatrix& matrix, double shift = 0);

  /// The smallest squared diagonal element of L: an upper bound on the smallest eigenvalue.
  [[nodiscard]] double smallest_pivot() const;
  /// In place: x becomes L^-1 x, or (L L')^-1 x.
  void forward(std::span<double> x) const;
  void solve(std::span<double> x) const;
  /// Dense, row by row.
  [[nodiscard]] std::vector<double> inverse() const;

 private:
  std::vector<double> lower_;
  std::size_t size_ = 0;
};

}  // namespace stitch::fit::numeric
