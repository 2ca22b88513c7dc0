#include "fit/src/model/shapes/integrals.h"

#include <stitch/stitch.h>

namespace stitch::fit {
namespace {

/// log(sinh(y) / y). Below 1/4 the series is exact to rounding, and the closed form would cancel.
Value log_sinhc(const Value& y) {
  const Value s = square(y);
  Value series = s * (-691.0 / 3831077250);
  for (const double c : {1.0 / 467775, -1.0 / 37800, 1.0 / 2835, -1.0 / 180, 1.0 / 6}) {
    series = s * (series + c);
  }
  const Value size = abs(y);
  return select(size < 0.25, series, size + log((0.5 - 0.5 * exp(-2.0 * size)) / size));
}

}  // namespace

Value standardised(const Value& x, const Value& mean, const Value& width) {
  return (x - mean) * reciprocal(width);
}

Bounds standardised(const Bounds& x, const Value& mean, const Value& width) {
  return mapped(x, [&](const Value& end) { return standardised(end, mean, width); });
}

Height gaussian_integral(const Bounds& z, const Value& scale) {
  const Value log_total = log(scale) + kLogSqrtTwoPi;
  if (z.lower.empty()) return {z.upper.empty() ? log_total : log_total + log_ndtr(z.upper)};
  if (z.upper.empty()) return {log_total + log_ndtr(-z.lower)};
  // Mirrored into the lower tail, where the distribution function has all its digits.
  const Value is_above = z.lower + z.upper > 0.0;
  const Value larger = log_ndtr(select(is_above, -z.lower, z.upper));
  const Value smaller = log_ndtr(select(is_above, -z.upper, z.lower));
  const Value shift = stop_gradient(larger);
  return {log_total + shift, exp(larger - shift) - exp(smaller - shift)};
}

Height exponential_integral(const Bounds& x, const Value& slope) {
  if (x.lower.empty()) return {slope * x.upper - log(slope)};
  if (x.upper.empty()) return {slope * x.lower - log(-slope)};
  const Value length = x.upper - x.lower;
  return {slope * (0.5 * (x.lower + x.upper)) + log_sinhc(slope * (0.5 * length)), length};
}

Value log_smeared_exponential(const Value& t, const Value& lifetime, const Value& width) {
  const Value ratio = width / lifetime;
  return 0.5 * square(ratio) - t * reciprocal(lifetime) + log_ndtr(t * reciprocal(width) - ratio);
}

}  // namespace stitch::fit
