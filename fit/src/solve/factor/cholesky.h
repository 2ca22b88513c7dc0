#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fit/src/solve/matrix.h"

namespace stitch::fit::numeric {

struct Supernode;

/// The supernodal factor L of a positive definite matrix A = P' L L' P, where P is the order of the
/// pattern's elimination. A full matrix is one supernode, and so one call of LAPACK. Hidden rows
/// become those of a unit matrix.
///
/// Its memory is reused. It works on one thread, so its bits do not depend on the machine's cores.
class Cholesky {
 public:
  /// Factors `matrix` + `shift` I. Returns false unless that is positive definite. Throws
  /// TooManyEntries.
  bool factor(const SymmetricMatrix& matrix, double shift = 0);
  /// The rising indices of a part of `matrix` whose pivots all exceed `threshold`, and to which no
  /// other row can be added. It pivots within each supernode, and leaves no factor to use.
  std::vector<std::size_t> independent_rows(const SymmetricMatrix& matrix, double threshold);

  /// The smallest squared diagonal element of L: an upper bound on the smallest eigenvalue.
  [[nodiscard]] double smallest_pivot() const;
  /// x' A^-1 x.
  [[nodiscard]] double inverse_form(std::span<const double> x) const;
  /// In place: x becomes A^-1 x.
  void solve(std::span<double> x) const;
  /// Likewise for a matrix of `count` columns, which is stored row by row.
  void solve_columns(std::span<double> matrix, std::size_t count) const;

  /// All of A^-1, row by row, if the factor is one supernode. Else it is empty.
  [[nodiscard]] std::vector<double> inverse_if_dense() const;
  /// The diagonal of A^-1, at about twice the cost of the factor.
  [[nodiscard]] std::vector<double> inverse_diagonal() const;
  /// That of A^-1 middle A^-1. `middle` has the pattern and the hidden rows of A.
  [[nodiscard]] std::vector<double> sandwich_diagonal(const SymmetricMatrix& middle) const;

 private:
  void prepare(const SymmetricMatrix& matrix, double shift);
  void lay_out(const SymmetricMatrix& matrix, std::vector<double>& elements) const;
  void update_later_columns(const Supernode& node);
  void forward(std::span<const double> x) const;
  [[nodiscard]] std::size_t diagonal_place(Index position) const;
  [[nodiscard]] std::vector<double> diagonal_of(const std::vector<double>& elements) const;

  std::shared_ptr<const Pattern> pattern_;
  const Elimination* elimination_ = nullptr;
  std::vector<Index> positions_;  // In the factor, of the rows that are not hidden.
  std::vector<double> elements_;

  // Memory to work in.
  mutable std::vector<double> permuted_;
  mutable std::vector<double> work_;
};

}  // namespace stitch::fit::numeric
