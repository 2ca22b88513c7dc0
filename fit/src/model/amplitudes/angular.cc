#include <stitch/fit/line_shapes.h>

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/amplitudes/two_body.h"

namespace stitch::fit {

using namespace algebra;

namespace {

/// P_degree^(a, b)(x), by its recurrence, which is stable where a sum of powers would cancel.
Quantity jacobi_polynomial(int degree, double a, double b, const Quantity& x) {
  Quantity before = 1.0;
  if (degree == 0) return before;
  Quantity last = plus((a - b) / 2, times((a + b + 2) / 2, x));
  for (int n = 2; n <= degree; ++n) {
    const double c = 2 * n + a + b;
    const double divisor = 2 * n * (n + a + b) * (c - 2);
    const Quantity line =
        plus((c - 1) * (a * a - b * b) / divisor, times((c - 1) * c * (c - 2) / divisor, x));
    const double weight = 2 * (n + a - 1) * (n + b - 1) * c / divisor;
    before = std::exchange(last, minus(times(line, last), times(weight, before)));
  }
  return last;
}

bool is_whole_number(double x) { return x == std::floor(x); }

}  // namespace

Quantity legendre(int degree, const Quantity& x) {
  // Moments go up to twice the highest spin.
  require(degree >= 0 && degree <= 2 * kHighestSpin,
          "legendre: the degree must be from 0 to {}, but is {}", 2 * kHighestSpin, degree);
  return jacobi_polynomial(degree, 0, 0, x);
}

Quantity wigner_d(double j, double m, double n, const Quantity& cos_theta) {
  require(j >= 0 && j <= kHighestSpin && is_whole_number(2 * j),
          "wigner_d: j must be a multiple of 1/2 from 0 to {}, but is {}", kHighestSpin, j);
  for (const double projection : {m, n}) {
    require(std::abs(projection) <= j && is_whole_number(j - projection),
            "wigner_d: {} is no projection of the spin {}; they go from {} to {} in steps of 1",
            projection, j, -j, j);
  }
  const int a = static_cast<int>(std::abs(m - n));
  const int b = static_cast<int>(std::abs(m + n));
  const int degree = static_cast<int>(j - std::max(std::abs(m), std::abs(n)));
  double scale = m > n && a % 2 == 1 ? -1 : 1;
  for (int k = 1; k <= a; ++k) scale *= std::sqrt((degree + b + k) / (0.0 + degree + k));

  // sin^a cos^b of half the angle, with one root at most.
  const Quantity sin2 = minus(0.5, times(0.5, cos_theta));
  const Quantity cos2 = plus(0.5, times(0.5, cos_theta));
  const Quantity ends = times(times(power(sin2, a / 2), power(cos2, b / 2)),
                              root_or_zero(times(power(sin2, a % 2), power(cos2, b % 2))));
  return times(ends, times(scale, jacobi_polynomial(degree, a, b, cos_theta)));
}

ComplexQuantity wigner_rotation(double j, double m, double n, const Quantity& alpha,
                                const Quantity& cos_beta, const Quantity& gamma) {
  const Quantity d = wigner_d(j, m, n, cos_beta);
  return ComplexQuantity::polar(d, plus(times(-m, alpha), times(-n, gamma)));
}

}  // namespace stitch::fit
