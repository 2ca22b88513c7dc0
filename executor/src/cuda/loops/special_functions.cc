#include "executor/src/cuda/loops/prelude.h"

// The special functions that CUDA lacks, with the meaning that ops/src/special gives them.

namespace stitch::detail::cuda {
namespace {

constexpr std::string_view kSpecialFunctions = R"(
constexpr double kPi = 3.141592653589793, kInverseRootPi = 0.5641895835477563;
constexpr double kRootHalf = 0.7071067811865476, kTwiceNormalPeak = 0.7978845608028654;

INLINE double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }

INLINE double log_ndtr(double x) {
  if (x > 0) return log1p(-0.5 * erfc(kRootHalf * x));
  return log(0.5 * erfcx(-kRootHalf * x)) - 0.5 * x * x;
}

INLINE double log_ndtr_slope(double x) {
  if (x > 0) return kTwiceNormalPeak * exp(-0.5 * x * x) / erfc(-kRootHalf * x);
  return kTwiceNormalPeak / erfcx(-kRootHalf * x);
}

INLINE double normal_shortfall(double x) {
  if (x > -8) return x + log_ndtr_slope(x);
  double fraction = 0;
  for (int depth = 24; depth > 0; --depth) fraction = depth / (fraction - x);
  return fraction;
}

struct Complex {
  double re, im;
};
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator*(double a, Complex b) { return {a * b.re, a * b.im}; }
INLINE Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE Complex inverse(Complex z) {
  const double scale = fmax(fabs(z.re), fabs(z.im));
  if (isinf(scale)) return {0, 0};
  const double x = z.re / scale, y = z.im / scale, factor = 1 / (x * x + y * y) / scale;
  return {x * factor, -y * factor};
}
INLINE Complex polar(double size, double angle) {
  if (size == 0) return {0, 0};
  return {size * cos(angle), angle == 0 ? angle : size * sin(angle)};
}
// exp(-z^2)
INLINE Complex bell(Complex z) { return polar(exp((z.im - z.re) * (z.im + z.re)), -2 * z.re * z.im); }

// The trapezoidal rule for w's integral with its pole added, on whichever of two grids is further
// from z: Al Azah and Chandler-Wilde, SIAM J. Numer. Anal. 59 (2021) 2346.
INLINE Complex faddeeva_in_first_quadrant(Complex z) {
  constexpr int kNodes = 12;
  constexpr double kStep = 0.5116633539732443;  // sqrt(pi / kNodes)
  const double place = z.re / kStep - floor(z.re / kStep);
  const bool has_node_at_0 = z.im < z.re && place >= 0.25 && place <= 0.75;
  const double start = has_node_at_0 ? 0 : 0.5 * kStep;
  // The nodes' weights, exp(-t^2), follow from their ratios.
  double weight = has_node_at_0 ? 1 : 0.9366460212365959;
  double ratio = has_node_at_0 ? 0.7696654124932398 : 0.5923848471883890;
  Complex total = {0, 0};
  for (int k = 0; k < kNodes; ++k, weight *= ratio, ratio *= 0.5923848471883890) {
    const double t = start + k * kStep, left = z.re - t, right = z.re + t;
    const double to_left = 1 / (left * left + z.im * z.im), to_right = 1 / (right * right + z.im * z.im);
    const Complex both = {z.im * (to_left + to_right), left * to_left + right * to_right};
    total = total + (t == 0 ? 0.5 : weight) * both;
  }
  total = kStep / kPi * total;
  if (z.im >= fmax(kPi / kStep, z.re)) return total;
  const Complex turn = polar(exp(2 * kPi / kStep * z.im), -2 * kPi * place);
  return total + 2 * bell(z) * inverse(Complex{1, 0} + (has_node_at_0 ? -1.0 : 1.0) * turn);
}

// A derivative of the f with f' = source - 2 z f.
INLINE Complex differentiated(Complex f, Complex source, Complex z, int order) {
  for (int n = 1; n <= order; ++n) {
    const Complex higher = source + -2 * z * f;
    source = -2.0 * n * f;
    f = higher;
  }
  return f;
}

// DLMF 7.12.1, differentiated term by term.
INLINE Complex faddeeva_far(Complex z, int order) {
  const Complex u = inverse(z), u2 = u * u;
  Complex term = Complex{0, kInverseRootPi} * u;
  for (int n = 1; n <= order; ++n) term = term * (-1.0 * n * u);
  Complex total = term;
  for (int k = 1; k < 60; ++k) {
    term = term * ((2 * k + order - 1) * (2 * k + order) / (4.0 * k) * u2);
    const Complex next = total + term;
    if (next.re == total.re && next.im == total.im) break;
    total = next;
  }
  if (z.im > 1e-6) return total;
  const Complex pole = bell(z);
  if (pole.re == 0 && pole.im == 0) return total;
  return total + (z.im < -1e-6 ? 2.0 : 1.0) * differentiated(pole, {0, 0}, z, order);
}

__device__ __noinline__ Complex faddeeva(double x, double y, double order) {
  if (!(order >= 0 && order <= 120) || floor(order) != order || x != x || y != y) {
    return {not_a_number(), not_a_number()};
  }
  const Complex z = {x, y};
  if (x * x + y * y > 64) return faddeeva_far(z, (int)order);
  Complex w = faddeeva_in_first_quadrant({fabs(x), fabs(y)});
  if (x < 0) w.im = -w.im;
  if (y < 0) w = 2 * bell(z) + Complex{-w.re, w.im};
  return differentiated(w, {0, 2 * kInverseRootPi}, z, (int)order);
}

// erfcx(x) = w(ix), so each derivative brings a factor i.
INLINE double erfcx_derivative(double x, double order) {
  const double value = erfcx(x);
  if (order == 0) return value;
  const Complex w = faddeeva(0, x, order);
  const int quarter = (int)fmod(fabs(order), 4.0);
  if (isinf(value)) return quarter % 2 == 0 ? value : -value;
  const double part = quarter % 2 == 0 ? w.re : -w.im;
  return quarter < 2 ? part : -part;
}
)";

}  // namespace

std::string_view special_function_prelude() { return kSpecialFunctions; }

}  // namespace stitch::detail::cuda
