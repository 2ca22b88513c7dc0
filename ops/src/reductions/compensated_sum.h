#pragma once

#include <cmath>

namespace stitch::detail {

/// A running sum that also keeps what each addition rounds away (Knuth's two-sum).
struct CompensatedSum {
  double sum = 0;
  double error = 0;

  void add(double term) {
    const double total = sum + term;
    const double taken = total - sum;
    error += (sum - (total - taken)) + (term - taken);
    sum = total;
  }
  void add(const CompensatedSum& other) {
    add(other.sum);
    error += other.error;
  }
  /// Once a term is infinite the error is NaN, and the plain sum is the right answer.
  [[nodiscard]] double value() const { return std::isfinite(error) ? sum + error : sum; }
};

}  // namespace stitch::detail
