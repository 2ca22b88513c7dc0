#pragma once

#include <span>
#include <vector>

#include "fit/src/solve/factor/cholesky.h"

namespace stitch::fit::numeric {

/// The inverse of a part of a Hessian, kept as a factor. Vectors and matrices cover all rows of the
/// Hessian, and matrices come row by row. The inverse is 0 outside the part, and in its dependent
/// rows, which makes it a generalised inverse.
class Inverse {
 public:
  /// The part is that of the rising `indices`.
  Inverse(const SymmetricMatrix& hessian, std::vector<std::size_t> indices);

  /// The rising rows of the part that would make it singular or indefinite.
  [[nodiscard]] const std::vector<std::size_t>& dependent() const { return dependent_; }
  [[nodiscard]] const std::vector<double>& diagonal() const { return diagonal_; }
  /// Its product with a vector, of which only the rows that it has need be finite.
  [[nodiscard]] std::vector<double> times(std::span<const double> vector) const;
  [[nodiscard]] std::vector<double> dense() const;

  /// The diagonal of inverse middle inverse, and all of it. `hessian` is the one that it inverts.
  [[nodiscard]] std::vector<double> sandwich_diagonal(const SymmetricMatrix& hessian,
                                                      const SymmetricMatrix& middle) const;
  [[nodiscard]] std::vector<double> sandwich(const SymmetricMatrix& middle) const;

 private:
  SymmetricMatrix scaled(const SymmetricMatrix& hessian);
  bool invert(const SymmetricMatrix& matrix);
  void keep(std::span<const std::size_t> kept);
  [[nodiscard]] std::vector<double> unscaled(std::span<const double> diagonal) const;
  void multiply_columns(std::vector<double>& matrix) const;

  std::size_t size_;
  std::vector<std::size_t> dependent_;
  std::vector<double> diagonal_;
  // These cover the independent rows, which are scaled to a unit diagonal.
  std::vector<std::size_t> indices_;
  std::vector<double> factors_;
  Cholesky factor_;
  std::vector<double> whole_;  // The inverse, if the factor is dense.
};

/// What scales a row and a column with this diagonal element to a unit diagonal.
double unit_factor(double diagonal);

}  // namespace stitch::fit::numeric
