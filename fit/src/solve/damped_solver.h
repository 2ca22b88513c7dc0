#pragma once

#include <span>
#include <vector>

#include "fit/src/solve/factor/cholesky.h"

namespace stitch::fit::numeric {

/// Lowers the model g'p + p'Ap/2 within a ball, by p = -(A + shift I)^-1 g, after Moré and
/// Sorensen.
///
/// It needs only Cholesky factors. The elements of A are at most about 1.
class DampedSolver {
 public:
  /// Forgets the shift of the last matrix, at which the search for the next one starts.
  void reset() { least_shift_ = 0; }
  /// Takes A, which must outlive its use here, and finds the least shift.
  void prepare(const SymmetricMatrix& matrix);

  /// 0 if A is positive definite; else within a small factor of minus its lowest eigenvalue.
  [[nodiscard]] double least_shift() const { return least_shift_; }
  /// An estimate of the lowest eigenvalue of A if that is positive, else 0.
  [[nodiscard]] double weakest_curvature() const { return weakest_curvature_; }

  /// The decrease of the model in a step with the least shift.
  double decrease(std::span<const double> gradient);
  /// Writes the step with the smallest shift that keeps it within about `radius`, and returns
  /// that shift.
  double solve(std::span<const double> gradient, double radius, std::span<double> step);
  /// Writes a unit vector close to the eigenvector of the lowest eigenvalue.
  void lowest_direction(std::span<double> direction);

 private:
  bool use_shift(double shift);
  void find_least_shift();

  const SymmetricMatrix* matrix_ = nullptr;
  Cholesky factor_;
  double factored_shift_ = 0;  // NaN while `factor_` holds nothing.
  double least_shift_ = 0;
  double weakest_curvature_ = 0;
};

}  // namespace stitch::fit::numeric
