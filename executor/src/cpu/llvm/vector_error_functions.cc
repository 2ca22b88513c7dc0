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

// Of w at z, for the orders 0 to 2. Far from zero the first follows from w'' = -2 (w + z w').
VectorComplex low_derivative(const VectorComplex& z, const VectorComplex& w, const Vector& order) {
  const VectorComplex source{0, 2 * special::kInverseRootPi};
  const VectorComplex second = special::faddeeva_series(z.inverse(), 2, special::kSeriesTerms);
  const VectorComplex first = (second * -0.5 + w * -1) * z.inverse();
  const Vector is_far = z.norm() > special::kFar * special::kFar;
  return either(equal(order, 0), w,
                either(equal(order, 1), either(is_far, first, differentiated(w, source, z, 1)),
                       either(is_far, second, differentiated(w, source, z, 2))));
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
  const VectorComplex w = low_derivative({zero, x}, {special::erfcx(x), zero}, order);
  const Vector is_usual =
      x < kLargestRadius && (equal(order, 0) || (is_low(order) && x > -special::kFar));
  return {select(equal(order, 0), w.real, -select(equal(order, 1), w.imag, w.real)), !is_usual};
}

Inlined faddeeva(const Vector& x, const Vector& y, const Vector& order, bool is_real_part) {
  const VectorComplex z{x, y};
  const VectorComplex w = low_derivative(z, special::faddeeva_above(z), order);
  const Vector is_usual =
      y > special::kOnAxis && z.norm() < kLargestRadius * kLargestRadius && is_low(order);
  return {is_real_part ? w.real : w.imag, !is_usual};
}

}  // namespace stitch::detail
