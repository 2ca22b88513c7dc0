#include "executor/src/cpu/llvm/vector_math.h"
#include "ops/src/special/portable_special.h"

namespace stitch::detail {
namespace {

using VectorComplex = special::Complex<Vector>;

// Up to here, the powers of z in the Faddeeva formulas stay within range.
constexpr double kLargestRadius = 1e50;

// erf(x) / x - 1 in x^2, for |x| <= 1, to 7.4e-18 and 1.2e-9.
constexpr std::array kErfDouble = {
    -7.795898827002106e-10, 1.3720064546777665e-08, -1.62084838018717e-07,  1.6447424703317362e-06,
    -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692, 0.0052239776071164225,
    -0.02686617064323777,   0.11283791670945006,    -0.37612638903183543,   0.12837916709551256};
constexpr std::array kErfFloat = {
    7.87587506268201e-05, -0.0008016864287164737, 0.005189087423433832, -0.02685421201062633,
    0.11283594715160215,  -0.3761262666672033,    0.12837916584835093};
// The polynomial of `scaled_erfc`, for 0 <= x <= 11 to 2.2e-8.
constexpr std::array kScaledFloat = {
    0.0007428427849099372, 0.0065980025036742685, -0.01629235707904332, 0.03638347371266958,
    -0.06650937819026811,  0.09386348786874633,   -0.10100142979083368, 0.06808839901738802,
    0.0153775926455678,    -0.1396209362417063,   0.23299513464553084};

Vector erfc_of_size(const Vector& x) {
  const Vector size = at_most(abs(x), special::kGaussianEnd);
  return (x.is_double() ? special::scaled_erfc(size) : special::scaled_erfc(size, kScaledFloat)) *
         special::gaussian(size, -1);
}

VectorComplex either(const Vector& condition, const VectorComplex& a, const VectorComplex& b) {
  return {select(condition, a.real, b.real), select(condition, a.imag, b.imag)};
}

Vector is_low(const Vector& order) { return equal(order, 0) || equal(order, 1) || equal(order, 2); }

// Of w at z. Far from zero the first follows from w'' = -2 (w + z w').
std::array<VectorComplex, 2> two_derivatives(const VectorComplex& z, const VectorComplex& w) {
  const VectorComplex source{0, 2 * special::kInverseRootPi};
  const VectorComplex second = special::faddeeva_series(z.inverse(), 2, special::kSeriesTerms);
  const VectorComplex first = (second * -0.5 + w * -1) * z.inverse();
  const Vector is_far = z.norm() > special::kFar * special::kFar;
  return {either(is_far, first, differentiated(w, source, z, 1)),
          either(is_far, second, differentiated(w, source, z, 2))};
}

// (L - iz)^3 w''(z) in rising powers of (L + iz) / (L - iz), which lies in the unit disc. They are
// its Fourier coefficients on the circle, from 128 points in mpmath, and give w to 4e-15.
constexpr double kWeidemanScale = 4;
constexpr std::array kWeideman = {
    -7.644603642854984,      -18.382919789547557,     -26.22921543323659,
    -27.531358886182456,     -22.657649318019438,     -14.832048856821784,
    -7.573085925657302,      -2.7990088917533824,     -0.5597028643332247,
    0.08865550818412722,     0.1072253860647685,      0.025774792079811083,
    -0.007058147159183055,   -0.0056338681862091655,  -0.00024004604740966205,
    0.0008286055491060393,   0.00017517736320920557,  -0.00011306777632957945,
    -4.177906951053756e-05,  1.631363198101679e-05,   8.340706151424847e-06,
    -2.715219157287253e-06,  -1.575996273580585e-06,  5.378160400642362e-07,
    2.8714279754629305e-07,  -1.2190433740717785e-07, -4.8808479791157645e-08,
    2.9438570552452542e-08,  6.928753555793549e-09,   -7.1006185501939815e-09,
    -4.708792393260802e-10,  1.621188033984734e-09,   -1.7861156323958666e-10,
    -3.291452781268864e-10,  1.0750287983556493e-10,  5.222587967063291e-11,
    -3.705839047111877e-11,  -3.2426720747880947e-12, 9.652026534953827e-12,
    -1.8178490934925231e-12, -1.8364918086798318e-12, 9.84767750152523e-13,
    1.5626747969849158e-13,  -2.962150388323353e-13,  5.709317157081787e-14,
    5.645497015436433e-14,   -3.432029210492915e-14,  -2.424729970555676e-15};

// The terms of that series from `first` on, in steps of two. With real coefficients, a recurrence
// of real numbers will do.
VectorComplex every_other_term(const VectorComplex& square, std::size_t first) {
  const Vector twice_real = square.real + square.real;
  const Vector minus_norm = -square.norm();
  std::size_t k = kWeideman.size() - 2 + first;
  Vector last = filled_like(twice_real, kWeideman[k]);
  Vector before = filled_like(twice_real, 0);
  while (k > first) {
    k -= 2;
    const Vector rest = multiply_add(minus_norm, before, kWeideman[k]);
    before = last;
    last = multiply_add(k > first ? twice_real : square.real, last, rest);
  }
  return {last, square.imag * before};
}

}  // namespace

Vector erf(const Vector& x) {
  const Vector series = x.is_double() ? horner(x * x, kErfDouble) : horner(x * x, kErfFloat);
  const Vector near = multiply_add(x, series, x);
  return select(abs(x) < 1, near, times_sign(1 - erfc_of_size(x), x));
}

Vector erfc(const Vector& x) {
  const Vector tail = erfc_of_size(x);
  return select(x < 0, 2 - tail, tail);
}

// erfcx(x) = w(ix), so each derivative brings a factor i.
Inlined erfcx(const Vector& x, const Vector& order) {
  const Vector zero = filled_like(x, 0);
  const Vector value = special::erfcx(x);
  const auto [first, second] = two_derivatives({zero, x}, {value, zero});
  const Vector is_usual =
      x < kLargestRadius && (equal(order, 0) || (is_low(order) && x > -special::kFar));
  return {select(equal(order, 0), value, -select(equal(order, 1), first.imag, second.real)),
          !is_usual};
}

// As in Weideman, SIAM J. Numer. Anal. 31 (1994) 1497, but the series is that of w''. From
// w' = c - 2 z w and w'' = -2 (w + z w') then follow w and w', with no cancellation far from zero.
FaddeevaParts rational_faddeeva(const Vector& x, const Vector& y) {
  const VectorComplex z{x, y};
  const VectorComplex s = VectorComplex{kWeidemanScale + y, -x}.inverse();
  const VectorComplex u{multiply_add(s.real, 2 * kWeidemanScale, -1),
                        s.imag * (2 * kWeidemanScale)};
  const VectorComplex square = u * u;
  const VectorComplex second =
      (every_other_term(square, 0) + u * every_other_term(square, 1)) * (s * s * s);

  constexpr double kSource = 2 * special::kInverseRootPi;
  const VectorComplex inverse =
      VectorComplex{multiply_add(x + x, x, multiply_add(y * -2, y, -1)), 4 * x * y}.inverse();
  const VectorComplex w = VectorComplex{multiply_add(y, -kSource, 0.5 * second.real),
                                        multiply_add(x, kSource, 0.5 * second.imag)} *
                          inverse;
  const VectorComplex product = z * second;
  const VectorComplex first = VectorComplex{-product.real, -kSource - product.imag} * inverse;
  return {w.real, w.imag, first.real, first.imag, second.real, second.imag};
}

// Closer to the real axis, the real part is too small beside the other, and 2 z^2 - 1 has zeros.
Vector suits_rational_faddeeva(const Vector& x, const Vector& y) {
  constexpr double kLeastHeight = 0.05;
  return y > at_most(abs(x), kLeastHeight);
}

FaddeevaParts trapezoidal_faddeeva(const Vector& x, const Vector& y) {
  const VectorComplex z{x, y};
  const VectorComplex w = special::faddeeva_above(z);
  const auto [first, second] = two_derivatives(z, w);
  return {w.real, w.imag, first.real, first.imag, second.real, second.imag};
}

Inlined faddeeva(const FaddeevaParts& parts, const Vector& x, const Vector& y, const Vector& order,
                 bool is_real_part) {
  const std::size_t part = is_real_part ? 0 : 1;
  const Vector is_usual = y > special::kOnAxis &&
                          VectorComplex{x, y}.norm() < kLargestRadius * kLargestRadius &&
                          is_low(order);
  return {select(equal(order, 0), parts[part],
                 select(equal(order, 1), parts[part + 2], parts[part + 4])),
          !is_usual};
}

Inlined faddeeva(const Vector& x, const Vector& y, const Vector& order, bool is_real_part) {
  return faddeeva(trapezoidal_faddeeva(x, y), x, y, order, is_real_part);
}

}  // namespace stitch::detail
