#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/src/special/scalar.h"

// Scaled Bessel functions from their integrals (DLMF 10.32.3 and 10.32.9), on which the trapezoidal
// rule converges exponentially. A derivative only weights the integrand, so nothing cancels in the
// tails, as it does in the recurrences between orders.

namespace stitch::detail::scalar {
namespace {

constexpr double kNegligible = 1e-18;
// Enough to reach the peak for the smallest x, at a step of 0.2.
constexpr int kMaxSteps = 10'000;
// Up to here exp(x) is finite, and I(x) is faster to compute than the integral.
constexpr double kMaxUnscaled = 700;

double whole_power(double base, int exponent) {
  double power = 1;
  for (int i = 0; i < exponent; ++i) power *= base;
  return power;
}

// The integral of an even function from 0 on. It ends after `steps`, or once it is past `peak` and
// its terms have died away.
template <class Integrand>
double half_line_integral(Integrand integrand, double step, double peak, int steps) {
  double total = 0.5 * integrand(0.0);
  for (int i = 1; i <= steps && std::isfinite(total); ++i) {
    const double term = integrand(i * step);
    total += term;
    if (i * step > peak && std::abs(term) <= kNegligible * std::abs(total)) break;
  }
  return total * step;
}

}  // namespace

double scaled_bessel_i(double x, double order, double derivatives) {
  if (!(x >= 0) || (order != 0 && order != 1) || !is_order(derivatives)) return std::nan("");
  if (derivatives == 0 && x < kMaxUnscaled) return bessel_i(x, order) * std::exp(-x);
  if (std::isinf(x)) return 0;
  const auto count = static_cast<int>(derivatives);
  const auto integrand = [&](double t) {
    const double drop = 2 * whole_power(std::sin(0.5 * t), 2);
    return std::exp(-x * drop) * whole_power(-drop, count) * (1 - order * drop);
  };
  // The period is an odd number of steps, so that no node lies on its end.
  const double steps = std::ceil(6 * std::sqrt(x)) + 8 + count;
  const double step = std::numbers::pi / (steps + 0.5);
  const auto bounded = static_cast<int>(std::min<double>(steps, kMaxSteps));
  // For small x the integrand does not die away, though it may pass through 0.
  const double peak = x < 100 ? HUGE_VAL : 0;
  return half_line_integral(integrand, step, peak, bounded) * std::numbers::inv_pi;
}

double scaled_bessel_k(double x, double order, double derivatives) {
  const double in_order = std::floor(derivatives / kOrderDerivative);
  const double in_x = derivatives - in_order * kOrderDerivative;
  if (!(x >= 0) || !std::isfinite(order) || !is_order(in_order) || !is_order(in_x))
    return std::nan("");
  if (std::isinf(x)) return 0;
  const bool is_odd = static_cast<int>(in_order) % 2 == 1;
  const double sign = (static_cast<int>(in_x) % 2 == 1) != (is_odd && order < 0) ? -1 : 1;
  if (x == 0) return sign * HUGE_VAL;

  const double size = std::abs(order);
  const auto integrand = [&](double t) {
    const double half = std::sinh(0.5 * t);
    const double envelope = std::exp(size * t - 2 * (x * half) * half);
    const double mirrored = std::expm1(-2 * size * t);
    return envelope * (is_odd ? -0.5 * mirrored : 1 + 0.5 * mirrored) *
           whole_power(2 * half * half, static_cast<int>(in_x)) *
           whole_power(t, static_cast<int>(in_order));
  };
  const double step = std::min(0.2, 0.5 / std::sqrt(std::hypot(x, size + in_x)));
  const double peak = std::asinh(std::min(size / x, 1e300));
  return sign * half_line_integral(integrand, step, peak, kMaxSteps);
}

}  // namespace stitch::detail::scalar
