// The Faddeeva function w(z) = exp(-z^2) erfc(-iz) and its relatives, for all three back ends. CUDA
// kernels hold the text of this file; portable.h says what that allows.
//
// `N` is double, or the Vector of the machine code emitter. So templates do not branch on a number,
// but `select`. The plain functions at the end cover what those leave out.

#ifndef STITCH_IN_CUDA
#pragma once

#include "ops/src/elementwise/portable.h"
#endif

namespace stitch::detail::special {

constexpr double kPi = 3.141592653589793;
constexpr double kInverseRootPi = 0.5641895835477563;
constexpr double kRootHalf = 0.7071067811865476;
constexpr double kNormalPeak = kRootHalf * kInverseRootPi;

// For doubles, what vector.h and vector_math.h have for a Vector.

using std::abs, std::exp, std::floor, std::log;

STITCH_PORTABLE double select(bool condition, double a, double b) { return condition ? a : b; }
STITCH_PORTABLE double at_most(double x, double limit) { return limit < x ? limit : x; }
STITCH_PORTABLE double at_least(double x, double limit) { return limit > x ? limit : x; }
STITCH_PORTABLE double filled_like(double /*x*/, double value) { return value; }
STITCH_PORTABLE double exp(double x, double low) { return exp(x) * (1 + low); }
STITCH_PORTABLE double product_error(double x, double y) { return std::fma(x, y, -(x * y)); }
STITCH_PORTABLE double multiply_add(double x, double y, double z) {
#ifdef STITCH_IN_CUDA
  return fma(x, y, z);
#else
  return x * y + z;  // The library is built for CPUs without the instruction.
#endif
}

// In four chains, which need not wait for each other.
template <int kCount>
STITCH_PORTABLE double horner(double x, const double (&coefficients)[kCount]) {
  static_assert(kCount % 4 == 0);
  const double fourth = (x * x) * (x * x);
  double chains[4] = {};
  for (int i = 0; i < kCount; i += 4) {
    for (int k = 0; k < 4; ++k) chains[k] = multiply_add(chains[k], fourth, coefficients[i + k]);
  }
  return multiply_add(multiply_add(chains[0], x, chains[1]), x * x,
                      multiply_add(chains[2], x, chains[3]));
}

struct SineAndCosine {
  double sine;
  double cosine;
};
STITCH_PORTABLE SineAndCosine sine_and_cosine(double x) { return {std::sin(x), std::cos(x)}; }

// Error functions of real numbers.

/// From here on exp(-x^2) is zero.
constexpr double kGaussianEnd = 28;
/// Up to here `scaled_erfc` does not overflow.
constexpr double kScaledEnd = 1e299;

/// exp(factor * x^2), where the factor is a power of two. Rounding x^2 would cost digits.
template <class N>
STITCH_PORTABLE N gaussian(N x, double factor) {
  return exp(x * factor * x, product_error(x * factor, x));
}

/// exp(x^2) erfc(x) for x >= 0, after Shepherd and Laframboise. The polynomial gives (1 + 2 x)
/// times that, less 1, in (x - 4) / (x + 4). Each quotient is corrected by its remainder.
template <class N, class Coefficients>
STITCH_PORTABLE N scaled_erfc(N x, const Coefficients& coefficients) {
  const N inverse_sum = 1 / (x + 4);
  const N rough = multiply_add(inverse_sum, -8, 1);
  const N q =
      multiply_add(multiply_add(-rough, x, multiply_add(rough + 1, -4, x)), inverse_sum, rough);
  const N p = horner(q, coefficients);
  const N inverse = 1 / multiply_add(x, 2, 1);
  const N result = multiply_add(p, inverse, inverse);
  return multiply_add(multiply_add(-result, x + x, 1) + (p - result), inverse, result);
}

/// With a Chebyshev fit that is good to 4.5e-17.
template <class N>
STITCH_PORTABLE N scaled_erfc(N x) {
  constexpr double kCoefficients[] = {
      9.655408225482863e-10,   1.5712153638319064e-09, -1.2544825403855518e-08,
      -1.6357383982124768e-08, 1.0683442926744586e-07, 7.111912428010423e-08,
      -8.218020654813044e-07,  2.980596055322769e-07,  5.707239573693257e-06,
      -1.1225140354449658e-05, -2.439811794207995e-05, 0.0001506231178516207,
      -0.00019925700412184815, -0.0007577737141838885, 0.005031970032548695,
      -0.01619773397992426,    0.0371675155318432,     -0.06633036582050367,
      0.09373283499865172,     -0.10103906603585294,   0.0680970542546862,
      0.015379652102610162,    -0.1396211168405625,    0.23299511862555256};
  return scaled_erfc(x, kCoefficients);
}

/// For x < kScaledEnd.
template <class N>
STITCH_PORTABLE N erfcx(N x) {
  const N right = scaled_erfc(at_most(abs(x), kScaledEnd));
  return select(x < 0, 2 * gaussian(at_most(abs(x), kGaussianEnd), 1) - right, right);
}

/// The probability that a standard normal exceeds |x| is `scaled * bell`.
template <class N>
struct NormalTail {
  N scaled;
  N bell;
};

template <class N>
STITCH_PORTABLE NormalTail<N> normal_tail(N x) {
  const N scaled = 0.5 * scaled_erfc(at_most(abs(x) * kRootHalf, kScaledEnd));
  // Callers do not use the bell below zero, and a single number can skip its exponential.
  if constexpr (sizeof(N) == sizeof(double)) {
    if (x < 0) return {scaled, 0};
  }
  return {scaled, gaussian(at_most(abs(x), 2 * kGaussianEnd), -0.5)};
}

// One logarithm serves both sides. Above zero, the second term is what rounding 1 - tail lost.
template <class N>
STITCH_PORTABLE N log_ndtr(N x) {
  const NormalTail<N> tail = normal_tail(x);
  const N beyond = tail.scaled * tail.bell;
  const N within = 1 - beyond;
  const N lost = ((1 - within) - beyond) * (1 + beyond);
  return log(select(x > 0, within, tail.scaled)) + select(x > 0, lost, -0.5 * x * x);
}

template <class N>
STITCH_PORTABLE N log_ndtr_derivative(N x) {
  const NormalTail<N> tail = normal_tail(x);
  const N ratio = kNormalPeak * select(x > 0, tail.bell, 1) /
                  select(x > 0, multiply_add(-tail.scaled, tail.bell, 1), tail.scaled);
  return select(x < -kScaledEnd, -x, ratio);
}

/// Below this, x + log_ndtr_derivative(x) cancels.
constexpr double kShortfallStart = -8;

/// That sum: how far below x a standard normal is on average, given that it is below.
STITCH_PORTABLE double normal_shortfall(double x) {
  if (x > kShortfallStart) return x + log_ndtr_derivative(x);
  // Laplace's continued fraction, which is exact to rounding at this depth.
  double tail = 0;
  for (int depth = 24; depth >= 1; --depth) tail = depth / (tail - x);
  return tail;
}

// The Faddeeva function.

template <class N>
struct Complex {
  N real;
  N imag;

  STITCH_PORTABLE Complex operator+(const Complex& z) const {
    return {real + z.real, imag + z.imag};
  }
  STITCH_PORTABLE Complex operator*(const Complex& z) const {
    return {multiply_add(real, z.real, -(imag * z.imag)),
            multiply_add(real, z.imag, imag * z.real)};
  }
  STITCH_PORTABLE Complex operator*(N factor) const { return {real * factor, imag * factor}; }
  [[nodiscard]] STITCH_PORTABLE N norm() const { return multiply_add(real, real, imag * imag); }
  [[nodiscard]] STITCH_PORTABLE Complex inverse() const {
    return Complex{real, -imag} * (1 / norm());
  }
};

template <class N>
STITCH_PORTABLE Complex<N> polar(N radius, N angle) {
  const auto turn = sine_and_cosine(angle);
  return Complex<N>{turn.cosine, turn.sine} * radius;
}

// w(z) is (i / pi) times the integral of exp(-t^2) / (z - t). The trapezoidal rule gives it to
// rounding, once the residue of the pole is added: see Al Azah and Chandler-Wilde, SIAM J. Numer.
// Anal. 59 (2021) 2346. Of two grids, z takes the one whose nodes are further from it.
constexpr double kStep = 0.5;

// The nodes t and -t together give i z / (z^2 - t^2), whose real part is a sum of positive terms.
template <class N, class Condition>
STITCH_PORTABLE Complex<N> node_sum(const Complex<N>& z, Condition has_node_at_zero) {
  // exp(-t^2) at the nodes of both grids in turn, but half of that at 0.
  constexpr double kWeights[] = {0.5,
                                 0.9394130628134758,
                                 0.7788007830714049,
                                 0.569782824730923,
                                 0.36787944117144233,
                                 0.2096113871510978,
                                 0.10539922456186433,
                                 0.04677062238395898,
                                 0.01831563888873418,
                                 0.006329715427485747,
                                 0.0019304541362277093,
                                 0.0005195746821548384,
                                 0.00012340980408667956,
                                 2.586810022265412e-05,
                                 4.785117392129009e-06,
                                 7.811489408304491e-07,
                                 1.1253517471925912e-07,
                                 1.4307241918567688e-08,
                                 1.6052280551856116e-09,
                                 1.5893910094516368e-10,
                                 1.3887943864964021e-11,
                                 1.0709232382508077e-12,
                                 7.287724095819692e-14,
                                 4.37661850287085e-15,
                                 2.3195228302435696e-16,
                                 1.0848552640429378e-17,
                                 4.4777324417183015e-19,
                                 1.6310139226701858e-20};
  const Complex<N> square = z * z;
  const N imag_squared = square.imag * square.imag;
  N plain = 0;
  N moment = 0;
  for (int k = 13; k >= 0; --k) {
    const double t = k * kStep;
    const double next = t + 0.5 * kStep;
    const N node_squared = select(has_node_at_zero, filled_like(z.real, t * t), next * next);
    const N weight =
        select(has_node_at_zero, filled_like(z.real, kWeights[2L * k]), kWeights[2L * k + 1]);
    const N distance = square.real - node_squared;
    const N term = weight / multiply_add(distance, distance, imag_squared);
    plain = plain + term;
    moment = multiply_add(term, node_squared, moment);
  }
  return Complex<N>{z.imag * multiply_add(z.norm(), plain, moment),
                    z.real * multiply_add(z.norm(), plain, -moment)} *
         (2 * kStep / kPi);
}

// `offset` is x / kStep, from the nearest point midway between two nodes.
template <class N>
STITCH_PORTABLE Complex<N> pole_term(const Complex<N>& z, N offset) {
  constexpr double kHighestPole = kPi / kStep;
  const N x = at_least(at_most(z.real, kGaussianEnd + 2), -kGaussianEnd - 2);
  const N y = at_most(z.imag, kHighestPole);
  const Complex<N> bell =
      polar(select(y < kHighestPole, 2 * exp((y - x) * (y + x)), 0), -2 * x * y);
  const Complex<N> wave = polar(exp(y * (2 * kPi / kStep)), offset * (-2 * kPi));
  return bell * Complex<N>{1 + wave.real, wave.imag}.inverse();
}

/// w(z) on and above the real axis, while the fourth power of z is within range.
template <class N>
STITCH_PORTABLE Complex<N> faddeeva_above(const Complex<N>& z) {
  const N steps = z.real * (1 / kStep);
  const N nearest_half = 0.5 * floor(multiply_add(steps, 2, 0.5));
  return node_sum(z, nearest_half > floor(nearest_half)) + pole_term(z, steps - nearest_half);
}

/// A derivative of the f with f' = source - 2 z f. For w the source is 2i / sqrt(pi).
template <class N>
STITCH_PORTABLE Complex<N> differentiated(Complex<N> f, Complex<N> source, const Complex<N>& z,
                                          int order) {
  for (int n = 1; n <= order; ++n) {
    const Complex<N> higher = z * f * -2 + source;
    source = f * (-2.0 * n);
    f = higher;
  }
  return f;
}

/// Within this radius that recurrence loses about two digits per order. Beyond it, so many terms of
/// the asymptotic series give the second derivative to rounding,
constexpr double kFar = 8;
constexpr int kSeriesTerms = 20;
/// except this close to the real axis, where exp(-z^2) can outweigh their real part.
constexpr double kOnAxis = 1e-6;

/// DLMF 7.12.1, differentiated term by term. A real polynomial of 1 / z^2 has a real recurrence.
template <class N>
STITCH_PORTABLE Complex<N> faddeeva_series(const Complex<N>& inverse_z, int order, int terms) {
  const Complex<N> u = inverse_z * inverse_z;
  const N twice_real = u.real + u.real;
  const N minus_norm = -u.norm();
  // The coefficients count from 1 for the last, and the sum is divided by the first.
  double coefficient = 1;
  N last = 1;
  N before = 0;
  for (int k = terms - 1; k > 0; --k) {
    coefficient *= 4.0 * k / ((2 * k + order - 1) * (2 * k + order));
    const N next = multiply_add(k > 1 ? twice_real : u.real, last,
                                multiply_add(minus_norm, before, coefficient));
    before = last;
    last = next;
  }
  Complex<N> total =
      Complex<N>{-u.imag * before, last} * (kInverseRootPi / coefficient) * inverse_z;
  for (int n = 1; n <= order; ++n) total = total * inverse_z * (-1.0 * n);
  return total;
}

/// exp(-z^2), with zeros kept where it overflows or underflows.
STITCH_PORTABLE Complex<double> complex_gaussian(const Complex<double>& z) {
  const double size = exp((z.imag - z.real) * (z.imag + z.real));
  return size == 0 || z.real == 0 ? Complex<double>{size, 0} : polar(size, -2 * z.real * z.imag);
}

STITCH_PORTABLE Complex<double> faddeeva_far(const Complex<double>& z, int order) {
  const double scale = z.norm() > 1e300 ? 0x1p-600 : 1;
  const bool is_infinite = std::isinf(z.real) || std::isinf(z.imag);
  const Complex<double> inverse_z = is_infinite ? Complex<double>{} : (z * scale).inverse() * scale;
  // From a radius of 30 on, fewer terms will do. Higher orders need more.
  const int terms = (z.norm() > 900 ? 8 : kSeriesTerms) + (order > 2 ? 4 * (order - 2) : 0);
  const Complex<double> series = faddeeva_series(inverse_z, order, terms < 60 ? terms : 60);
  if (z.imag > kOnAxis) return series;
  const Complex<double> bell = complex_gaussian(z);
  if (bell.real == 0 && bell.imag == 0) return series;
  return series + differentiated(bell, {}, z, order) * (z.imag < -kOnAxis ? 2 : 1);
}

/// The derivative of that order of w(x + iy), anywhere.
STITCH_PORTABLE_NOT_INLINED Complex<double> faddeeva(double x, double y, double order) {
  if (!scalar::is_order(order) || std::isnan(x) || std::isnan(y)) {
    return {std::nan(""), std::nan("")};
  }
  const Complex<double> z{x, y};
  if (z.norm() > kFar * kFar) return faddeeva_far(z, static_cast<int>(order));
  Complex<double> w =
      x == 0 ? Complex<double>{scaled_erfc(abs(y)), x} : faddeeva_above(Complex<double>{x, abs(y)});
  if (y < 0) w = complex_gaussian(z) * 2 + Complex<double>{-w.real, w.imag};
  return differentiated(w, {0, 2 * kInverseRootPi}, z, static_cast<int>(order));
}

/// erfcx(x) = w(ix), so each derivative brings a factor i.
STITCH_PORTABLE double erfcx_derivative(double x, double order) {
  if (order == 0 && x < kScaledEnd) return x < 0 ? erfcx(x) : scaled_erfc(x);
  if (!scalar::is_order(order)) return std::nan("");
  const auto whole = static_cast<int>(order);
  if (x < -kFar && std::isinf(erfcx(x))) return whole % 2 == 0 ? erfcx(x) : -erfcx(x);
  const Complex<double> w = faddeeva(0, x, order);
  const double part = whole % 2 == 0 ? w.real : -w.imag;
  return whole % 4 < 2 ? part : -part;
}

}  // namespace stitch::detail::special
