#pragma once

#include <array>
#include <cmath>
#include <limits>

namespace stitch::detail {

/// A Taylor polynomial in two variables, cut off after the powers kInA and kInB. Arithmetic on
/// these carries derivatives through a series or a continued fraction.
template <int kInA, int kInB>
class Taylor {
 public:
  Taylor(double value = 0, double along_a = 0, double along_b = 0) {
    at(0, 0) = value;
    if constexpr (kInA > 0) at(1, 0) = along_a;
    if constexpr (kInB > 0) at(0, 1) = along_b;
  }

  double& at(int i, int j) { return terms_[i * (kInB + 1) + j]; }
  [[nodiscard]] double at(int i, int j) const { return terms_[i * (kInB + 1) + j]; }

  /// Whether adding it to `total` would change no coefficient.
  [[nodiscard]] bool vanishes_beside(const Taylor& total) const {
    for (int k = 0; k < kCount; ++k) {
      if (std::abs(terms_[k]) > std::numeric_limits<double>::epsilon() * std::abs(total.terms_[k]))
        return false;
    }
    return true;
  }

  friend Taylor operator+(Taylor x, const Taylor& y) {
    for (int k = 0; k < kCount; ++k) x.terms_[k] += y.terms_[k];
    return x;
  }
  friend Taylor operator*(double factor, Taylor x) {
    for (double& term : x.terms_) term *= factor;
    return x;
  }
  friend Taylor operator*(const Taylor& x, const Taylor& y) {
    Taylor product;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) product.terms_[k] = convolved(x, y, k);
    return product;
  }
  friend Taylor operator/(const Taylor& x, const Taylor& y) {
    // The coefficient that is being found is still zero, and so drops out of its own sum.
    const double scale = 1 / y.terms_[0];
    Taylor quotient;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k)
      quotient.terms_[k] = (x.terms_[k] - convolved(quotient, y, k)) * scale;
    return quotient;
  }

 private:
  static constexpr int kCount = (kInA + 1) * (kInB + 1);

  static double convolved(const Taylor& x, const Taylor& y, int k) {
    double total = 0;
#pragma GCC unroll 8
    for (int own = 0; own < kCount; ++own) {
      if (own <= k && own % (kInB + 1) <= k % (kInB + 1))
        total += x.terms_[own] * y.terms_[k - own];
    }
    return total;
  }

  std::array<double, kCount> terms_{};
};

}  // namespace stitch::detail
