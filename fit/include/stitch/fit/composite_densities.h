#pragma once

#include <stitch/fit/density.h>

#include <vector>

// Densities made of others. These throw ModelError if the parts do not fit together.
//
// A component whose arguments are vectors of size K counts as K components, and an array in a list
// of fractions or yields as its elements. The graph does not grow with K:
//
//     extended_mixture({gaussian(x, means, widths), background}, {yields, n_background});

namespace stitch::fit {

/// A weighted sum. There is one fraction fewer than components, and the last takes what is left.
/// A component that lacks an observable of the others is uniform in it.
[[nodiscard]] STITCH_API Density mixture(std::vector<Density> components,
                                         std::vector<Quantity> fractions);
/// A sum with an expected number of events per component. A yield may be zero or negative, as long
/// as the sum is positive at each event.
[[nodiscard]] STITCH_API Density extended_mixture(std::vector<Density> components,
                                                  std::vector<Quantity> yields);
/// A sum of extended densities, each with its own expected count.
[[nodiscard]] STITCH_API Density extended_mixture(std::vector<Density> components);
/// `density`, with `yield` events expected in the ranges of its observables.
[[nodiscard]] STITCH_API Density extended(const Density& density, const Quantity& yield);

/// The product of densities of different observables, such as p(mass) p(time) or p(time | error)
/// p(error). It is extended if one factor is.
[[nodiscard]] STITCH_API Density product(std::vector<Density> factors);
/// The product of the factors' shapes, normalised numerically as a whole over their observables.
/// Factors may share observables, as a spectrum and an efficiency do. A condition, such as a
/// per-event width, stays a condition unless another factor is a density of it.
[[nodiscard]] STITCH_API Density joint(std::vector<Density> factors);

/// The density of x = t + u, normalised on the ranges of `x`, where t and u follow any two
/// densities of one observable. A part is zero beyond its observable's ranges, unless that
/// observable is `x`: then it goes on past them.
[[nodiscard]] STITCH_API Density convolution(const Observable& x, const Density& truth,
                                             const Density& resolution);

}  // namespace stitch::fit
