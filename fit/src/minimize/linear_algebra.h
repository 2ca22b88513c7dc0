#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

// Matrices are dense, square and stored row by row.

namespace stitch::fit::numeric {

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double norm(std::span<const double> a) { return std::sqrt(dot(a, a)); }

/// result = matrix vector, for a symmetric matrix.
void multiply(std::span<const double> matrix, std::span<const double> vector,
              std::span<double> result);

/// outer inner outer, for symmetric matrices of `size` rows.
std::vector<double> sandwich(std::span<const double> outer, std::span<const double> inner,
                             std::size_t size);

/// result = J'J, for a matrix J with `columns` columns and any number of rows.
void gram(std::span<const double> matrix, std::size_t columns, std::span<double> result);

/// The rows and columns `indices` of a matrix of `size` rows.
void take_submatrix(std::span<const double> matrix, std::size_t size,
                    std::span<const std::size_t> indices, std::vector<double>& result);

/// The rising indices of a largest submatrix whose Cholesky pivots all exceed `threshold`.
std::vector<std::size_t> independent_rows(std::span<const double> matrix, std::size_t size,
                                          double threshold);

/// The factor L of a positive definite matrix L L'. Its memory is reused.
class Cholesky {
 public:
  /// Factors `matrix` + `shift` I. Returns false unless that is positive definite.
  bool factor(std::span<const double> matrix, std::size_t size, double shift = 0);

  /// The smallest squared diagonal element of L: an upper bound on the smallest eigenvalue.
  [[nodiscard]] double smallest_pivot() const;
  /// In place: x becomes L^-1 x, L'^-1 x, or (L L')^-1 x.
  void forward(std::span<double> x) const;
  void backward(std::span<double> x) const;
  void solve(std::span<double> x) const {
    forward(x);
    backward(x);
  }
  [[nodiscard]] std::vector<double> inverse() const;

 private:
  bool factor_inline();

  std::vector<double> lower_;
  std::size_t size_ = 0;
};

}  // namespace stitch::fit::numeric
