#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/polygamma.hpp>
#include <cmath>
#include <numbers>

#include "ops/src/special/boost_policy.h"
#include "ops/src/special/scalar.h"

namespace stitch::detail::scalar {
namespace {

// I(x) overflows well before this, for every order up to kMaxOrder.
constexpr double kBesselOverflow = 800;

}  // namespace

double erfinv(double x) {
  if (std::abs(x) < 1) return boost::math::erf_inv(x, kQuiet);
  return std::abs(x) == 1 ? x * HUGE_VAL : std::nan("");
}

double ndtri(double probability) {
  if (probability > 0 && probability < 1) {
    return -std::numbers::sqrt2 * boost::math::erfc_inv(2 * probability, kQuiet);
  }
  return erfinv(probability < 0 ? -2 : 2 * probability - 1);
}

double polygamma(double x, double order) {
  if (!is_order(order) || std::isnan(x)) return std::nan("");
  const auto whole = static_cast<int>(order);
  if (x == HUGE_VAL) return whole == 0 ? x : 0;
  // At a pole the two sides agree for odd orders alone.
  if (x <= 0 && std::floor(x) == x)
    return whole % 2 == 1 && std::isfinite(x) ? HUGE_VAL : std::nan("");
  const auto plain = [&](double at) { return boost::math::polygamma(whole, at, kQuiet); };
  if (x > -0x1p30) return plain(x);
  // Boost's reflection converts x to an int. Its periodic term is the same at the fraction of x.
  const double fraction = x - std::floor(x);
  const double sign = whole % 2 == 0 ? 1 : -1;
  return (plain(fraction) - sign * plain(1 - fraction)) + sign * plain(1 - x);
}

double bessel_i(double x, double order) {
  if (!is_order(order) || std::isnan(x)) return std::nan("");
  const double size = std::abs(x) > kBesselOverflow
                          ? HUGE_VAL
                          : boost::math::cyl_bessel_i(order, std::abs(x), kQuiet);
  return static_cast<int>(order) % 2 == 1 ? std::copysign(size, x) : size;
}

}  // namespace stitch::detail::scalar
