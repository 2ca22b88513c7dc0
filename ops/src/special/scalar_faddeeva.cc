#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "ops/src/special/scalar.h"

// From libcerf, whose header is not valid C++ in every version.
extern "C" {
double erfcx(double x);
__extension__ using CerfComplex = _Complex double;
CerfComplex w_of_z(CerfComplex z);
}

namespace stitch::detail::scalar {
namespace {

using Number = std::complex<double>;
using std::numbers::inv_sqrtpi;

// Beyond this radius the asymptotic series is exact to rounding. Within it, the recurrence for
// derivatives loses about two digits per order.
constexpr double kFar = 8;
constexpr int kMaxTerms = 60;
// Closer than this to the real axis, exp(-z^2) can outweigh the real part of the series.
constexpr double kOnAxis = 1e-6;

Number library_faddeeva(Number z) {
  return std::bit_cast<Number>(w_of_z(std::bit_cast<CerfComplex>(z)));
}

// A derivative of the f with f' = source - 2 z f.
Number differentiated(Number f, Number source, Number z, int order) {
  Number lower = 0;
  for (int n = 0; n < order; ++n) {
    const Number higher = (n == 0 ? source : -2.0 * n * lower) - 2.0 * z * f;
    lower = f;
    f = higher;
  }
  return f;
}

// DLMF 7.12.1, differentiated term by term.
Number far_derivative(Number z, int order) {
  const Number inverse = 1.0 / z;
  const Number inverse_square = inverse * inverse;
  Number term = Number(0, inv_sqrtpi) * inverse;
  for (int n = 1; n <= order; ++n) term *= -1.0 * n * inverse;
  Number total = term;
  for (int k = 1; k < kMaxTerms; ++k) {
    term *= (2 * k + order - 1) * (2 * k + order) / (4.0 * k) * inverse_square;
    if (total + term == total) break;
    total += term;
  }
  if (z.imag() > kOnAxis) return total;
  const Number bell = std::exp(-z * z);
  if (bell == 0.0) return total;
  return total + (z.imag() < -kOnAxis ? 2.0 : 1.0) * differentiated(bell, 0, z, order);
}

}  // namespace

ComplexNumber faddeeva(double x, double y, double order) {
  if (!is_order(order) || std::isnan(x) || std::isnan(y)) return {std::nan(""), std::nan("")};
  const Number z(x, y);
  const auto whole = static_cast<int>(order);
  const Number w = x * x + y * y > kFar * kFar && whole > 0
                       ? far_derivative(z, whole)
                       : differentiated(library_faddeeva(z), {0, 2 * inv_sqrtpi}, z, whole);
  return {w.real(), w.imag()};
}

// erfcx(x) = w(ix), so each derivative brings a factor i.
double erfcx(double x, double order) {
  if (std::isnan(x) || !is_order(order)) return std::nan("");
  const auto whole = static_cast<int>(order);
  if (whole == 0) return ::erfcx(x);
  if (x < 0 && std::isinf(::erfcx(x))) return whole % 2 == 0 ? HUGE_VAL : -HUGE_VAL;
  const ComplexNumber w = faddeeva(0, x, order);
  const double part = whole % 2 == 0 ? w.real : -w.imag;
  return whole % 4 < 2 ? part : -part;
}

}  // namespace stitch::detail::scalar
