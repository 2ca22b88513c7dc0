#include <cmath>
#include <numbers>

#include "executor/src/cpu/llvm/vector_math.h"

// w(z) is (i / pi) times the integral of exp(-t^2) / (z - t). The trapezoidal rule gives it to
// rounding, once the residue of the pole is added: see Al Azah and Chandler-Wilde, SIAM J. Numer.
// Anal. 59 (2021) 2346. Of two grids, each lane takes the one whose nodes are further from x.

namespace stitch::detail {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;

constexpr double kStep = 0.5;
constexpr int kNodePairs = 14;
// As in the primitive's own kernel: beyond this radius, derivatives come from the asymptotic
// series,
constexpr double kFar = 8;
constexpr int kSeriesTerms = 20;
// which misses exp(-z^2) this close to the real axis.
constexpr double kOnAxis = 1e-6;
// Up to here, the powers of z below stay within range.
constexpr double kLargest = 1e50;

struct Complex {
  Vector real;
  Vector imag;
};

Complex operator*(const Complex& a, const Complex& b) {
  return {multiply_add(a.real, b.real, -(a.imag * b.imag)),
          multiply_add(a.real, b.imag, a.imag * b.real)};
}
Complex operator*(const Complex& a, const Vector& factor) {
  return {a.real * factor, a.imag * factor};
}
Complex operator+(const Complex& a, const Complex& b) { return {a.real + b.real, a.imag + b.imag}; }
Vector norm(const Complex& z) { return multiply_add(z.real, z.real, z.imag * z.imag); }
Complex inverse(const Complex& z) { return Complex{z.real, -z.imag} * (1 / norm(z)); }
Complex select(const Vector& condition, const Complex& a, const Complex& b) {
  return {select(condition, a.real, b.real), select(condition, a.imag, b.imag)};
}

// The nodes t and -t together give i z / (z^2 - t^2), whose real part is a sum of positive terms.
Complex node_sum(const Complex& z, const Vector& has_node_at_zero) {
  const auto on_grid = [&](double with_zero, double without) {
    return select(has_node_at_zero, z.real.filled_with(with_zero), without);
  };
  const Complex square = z * z;
  const Vector imag_squared = square.imag * square.imag;
  Vector plain;
  Vector moment;
  for (int k = kNodePairs - 1; k >= 0; --k) {
    const double whole = std::pow(k * kStep, 2);
    const double half = std::pow((k + 0.5) * kStep, 2);
    const Vector node_squared = on_grid(whole, half);
    const Vector distance = square.real - node_squared;
    const Vector term = on_grid(std::exp(-whole) * (k == 0 ? 0.5 : 1), std::exp(-half)) /
                        multiply_add(distance, distance, imag_squared);
    plain = plain + term;
    moment = multiply_add(term, node_squared, moment);
  }
  return Complex{z.imag * multiply_add(norm(z), plain, moment),
                 z.real * multiply_add(norm(z), plain, -moment)} *
         (2 * kStep / pi);
}

Complex from_polar(const Vector& radius, const Vector& angle) {
  const SineAndCosine turn = sine_and_cosine(angle);
  return Complex{turn.cosine, turn.sine} * radius;
}

// `offset` is x / kStep, from the nearest point midway between two nodes.
Complex pole_term(const Complex& z, const Vector& offset) {
  constexpr double kHighestPole = pi / kStep;
  constexpr double kGaussianEnd = 30;
  const Vector x = at_least(at_most(z.real, kGaussianEnd), -kGaussianEnd);
  const Vector y = at_most(z.imag, kHighestPole);
  const Complex bell =
      from_polar(select(y < kHighestPole, 2 * exp((y - x) * (y + x)), 0), -2 * x * y);
  const Complex wave = from_polar(exp(y * (2 * pi / kStep)), offset * (-2 * pi));
  return bell * inverse({1 + wave.real, wave.imag});
}

// DLMF 7.12.1, differentiated twice. A real polynomial of u = 1 / z^2 has a real recurrence.
Complex far_second_derivative(const Complex& inverse_z) {
  std::array<double, kSeriesTerms> coefficients{2};
  for (int k = 1; k < kSeriesTerms; ++k)
    coefficients[k] = coefficients[k - 1] * (2 * k + 1) * (2 * k + 2) / (4.0 * k);
  const Complex u = inverse_z * inverse_z;
  const Vector twice_real = u.real + u.real;
  const Vector minus_norm = -norm(u);
  Vector last = coefficients.back();
  Vector before = 0;
  for (int k = kSeriesTerms - 2; k > 0; --k) {
    const Vector next =
        multiply_add(twice_real, last, multiply_add(minus_norm, before, coefficients[k]));
    before = last;
    last = next;
  }
  const Vector constant = multiply_add(minus_norm, before, coefficients[0]);
  const Complex series =
      Complex{multiply_add(u.real, last, constant), u.imag * last} * u * inverse_z;
  return Complex{-series.imag, series.real} * inv_sqrtpi;
}

}  // namespace

// Derivatives obey w' = 2i / sqrt(pi) - 2 z w and w'' = -2 (w + z w'), which cancel far from zero.
Faddeeva faddeeva(const Vector& x, const Vector& y, const Vector& order) {
  const Complex z{x, y};
  const Vector shifted = multiply_add(x, 2 / kStep, rounder_for(x));
  const Vector offset = multiply_add(x, 2 / kStep, rounder_for(x) - shifted) * 0.5;
  const Complex w =
      node_sum(z, has_bit(shifted, 0)) + pole_term(z, at_least(at_most(offset, 1), -1));

  const Complex product = z * w * -2;
  const Complex near_first{product.real, product.imag + 2 * inv_sqrtpi};
  const Complex near_second = (w + z * near_first) * -2;
  const Complex far_second = far_second_derivative(inverse(z));
  const Complex far_first = (far_second * -0.5 + w * -1) * inverse(z);
  const Vector is_far = norm(z) > kFar * kFar;

  const Complex result = select(equal(order, 0), w,
                                select(equal(order, 1), select(is_far, far_first, near_first),
                                       select(is_far, far_second, near_second)));
  const Vector is_usual = y > kOnAxis && norm(z) < kLargest * kLargest &&
                          (equal(order, 0) || equal(order, 1) || equal(order, 2));
  return {result.real, result.imag, !is_usual};
}

}  // namespace stitch::detail
