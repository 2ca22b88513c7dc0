#pragma once

#include "fit/src/model/density_node.h"

// Integrals that several shapes share. Each keeps its digits, and those of its derivatives, in far
// tails and where its usual formula is 0 / 0.

namespace stitch::fit {

inline constexpr double kLogSqrtTwoPi = 0.91893853320467274178;

/// The interval with a rising function applied to its finite ends.
template <class Function>
Bounds mapped(const Bounds& interval, Function function) {
  const auto end = [&](const Value& x) { return x.empty() ? x : Value(function(x)); };
  return {end(interval.lower), end(interval.upper)};
}

/// (x - mean) / width, with the division done once rather than per event.
Value standardised(const Value& x, const Value& mean, const Value& width);
Bounds standardised(const Bounds& x, const Value& mean, const Value& width);

/// Of exp(-z^2 / 2), times `scale`. NaN if that is negative.
Height gaussian_integral(const Bounds& z, const Value& scale);
/// Of exp(slope x), over an interval with at least one finite end.
Height exponential_integral(const Bounds& x, const Value& slope);
/// The logarithm of exp(-t / lifetime) for t >= 0, convolved with a Gaussian of that `width`.
Value log_smeared_exponential(const Value& t, const Value& lifetime, const Value& width);

}  // namespace stitch::fit
