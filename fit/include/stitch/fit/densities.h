#pragma once

#include <stitch/fit/custom.h>
#include <stitch/fit/density.h>
#include <stitch/fit/histogram.h>

#include <vector>

// Each function gives a shape, divided by its integral over the ranges of `x`.
//
// `x` is an Observable, or a function of observables, over which the shape is then integrated
// numerically. Observables in the other arguments are conditions, such as a per-event width.
// Below, z is (x - mean) / width.
//
// In a list of coefficients, an array stands for its elements. Any other argument that is a vector
// of size K makes K densities, which a mixture must add up; see composite_densities.h.

namespace stitch::fit {

/// exp(-z^2 / 2).
[[nodiscard]] STITCH_API Density gaussian(const Quantity& x, const Quantity& mean,
                                          const Quantity& width);
/// A Gaussian with one width on each side of the mean, and height 1 on both.
[[nodiscard]] STITCH_API Density bifurcated_gaussian(const Quantity& x, const Quantity& mean,
                                                     const Quantity& left_width,
                                                     const Quantity& right_width);

/// A Gaussian that continues below z = -alpha as exp(-alpha^2 / 2) (1 - alpha (z + alpha) / n)^-n.
/// A negative alpha puts the tail on the right.
[[nodiscard]] STITCH_API Density crystal_ball(const Quantity& x, const Quantity& mean,
                                              const Quantity& width, const Quantity& alpha,
                                              const Quantity& n);
/// One side of a Crystal Ball. `alpha` is positive; the number kInfinity means no tail.
struct CrystalBallSide {
  Quantity width;
  Quantity alpha;
  Quantity n;
};
/// A Crystal Ball with a tail on each side. Its arguments are named "left_width", "right_n" and so
/// on.
[[nodiscard]] STITCH_API Density double_crystal_ball(const Quantity& x, const Quantity& mean,
                                                     const CrystalBallSide& left,
                                                     const CrystalBallSide& right);

/// The Hypatia density, as RooHypatia2. With d = x - mean and r^2 = 1 + (d / delta)^2, its core is
/// r^(lambda - 1/2) K(lambda - 1/2, zeta r) exp(beta d), where delta makes `width` the standard
/// deviation of a symmetric core. Power laws continue it smoothly beyond z = -left_alpha and
/// z = right_alpha; an alpha of kInfinity means no tail.
///
/// At zeta = 0 the core is r^(2 lambda - 1) exp(beta d) with delta = width. That gives `width`
/// another meaning, so keep a free zeta above 0.
[[nodiscard]] STITCH_API Density hypatia(const Quantity& x, const Quantity& mean,
                                         const Quantity& width, const Quantity& lambda,
                                         const Quantity& zeta, const Quantity& beta,
                                         const Quantity& left_alpha, const Quantity& left_n,
                                         const Quantity& right_alpha, const Quantity& right_n);

/// exp(slope x), so a falling spectrum has a negative slope.
[[nodiscard]] STITCH_API Density exponential(const Quantity& x, const Quantity& slope);
[[nodiscard]] STITCH_API Density uniform(const Observable& x);

/// c[0] + c[1] x + c[2] x^2 + ... Only ratios matter, so make one coefficient a number.
[[nodiscard]] STITCH_API Density polynomial(const Quantity& x, std::vector<Quantity> coefficients);
/// 1 + c[0] T1(t) + c[1] T2(t) + ..., where t runs from -1 to 1 between the outermost ends of `x`.
[[nodiscard]] STITCH_API Density chebyshev(const Observable& x, std::vector<Quantity> coefficients);
/// The sum of c[k] binomial(n, k) t^k (1 - t)^(n - k), where t runs from 0 to 1 between the
/// outermost ends of `x`. It is positive if the coefficients are. Only their ratios matter.
[[nodiscard]] STITCH_API Density bernstein(const Observable& x, std::vector<Quantity> coefficients);

/// 1 / ((x - mean)^2 + width^2 / 4).
[[nodiscard]] STITCH_API Density breit_wigner(const Quantity& x, const Quantity& mean,
                                              const Quantity& width);
/// 1 / ((x^2 - mass^2)^2 + mass^2 width^2).
[[nodiscard]] STITCH_API Density relativistic_breit_wigner(const Quantity& x, const Quantity& mass,
                                                           const Quantity& width);
/// `breit_wigner` convolved with a Gaussian whose standard deviation is `resolution`.
[[nodiscard]] STITCH_API Density voigtian(const Quantity& x, const Quantity& mean,
                                          const Quantity& width, const Quantity& resolution);

/// x u^power exp(slope u) with u = 1 - (x / endpoint)^2, and 0 where u <= 0.
[[nodiscard]] STITCH_API Density argus(const Quantity& x, const Quantity& endpoint,
                                       const Quantity& slope, const Quantity& power = 0.5);
/// Landau's density of z, as in ROOT: its maximum is at z = -0.22278.
[[nodiscard]] STITCH_API Density landau(const Quantity& x, const Quantity& location,
                                        const Quantity& width);
/// Johnson's S_U: gamma + delta asinh((x - location) / width) is a standard normal variable.
[[nodiscard]] STITCH_API Density johnson(const Quantity& x, const Quantity& location,
                                         const Quantity& width, const Quantity& gamma,
                                         const Quantity& delta);
/// log(x) is Gaussian with mean `mu` and standard deviation `sigma`.
[[nodiscard]] STITCH_API Density log_normal(const Quantity& x, const Quantity& mu,
                                            const Quantity& sigma);
/// t^(shape - 1) exp(-t) with t = (x - location) / scale, and 0 where t < 0.
[[nodiscard]] STITCH_API Density gamma(const Quantity& x, const Quantity& shape,
                                       const Quantity& scale, const Quantity& location = 0.0);
/// (1 + z^2 / degrees)^(-(degrees + 1) / 2).
[[nodiscard]] STITCH_API Density student_t(const Quantity& x, const Quantity& mean,
                                           const Quantity& width, const Quantity& degrees);
/// mean^x exp(-mean) / x!, normalised by its sum over the whole numbers in the ranges of `x`.
[[nodiscard]] STITCH_API Density poisson(const Observable& x, const Quantity& mean);

/// exp(-t / lifetime) for t >= 0, seen as x = t plus a Gaussian error of mean `bias` and standard
/// deviation `resolution`.
[[nodiscard]] STITCH_API Density decay(const Quantity& x, const Quantity& lifetime,
                                       const Quantity& resolution, const Quantity& bias = 0.0);

/// Constant within each bin, in proportion to its count over its volume, and 0 beyond the axes.
/// There is one axis named like each observable. splines.h has smooth and moving templates.
[[nodiscard]] STITCH_API Density histogram_template(std::vector<Observable> observables,
                                                    const Histogram& histogram);
/// A sum of one Gaussian per event of `data`, mirrored at the finite outer ends of `x`. Their width
/// is `bandwidth`, or by default adapts: narrow at peaks and edges, wide on flat parts and tails.
[[nodiscard]] STITCH_API Density kernel_estimate(const Observable& x, const Dataset& data,
                                                 std::optional<double> bandwidth = {});

}  // namespace stitch::fit
