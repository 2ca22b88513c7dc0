#include "executor/src/cpu/llvm/vector_math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "executor/src/cpu/llvm/target.h"

namespace stitch::detail {
namespace {

using Limits = std::numeric_limits<double>;

constexpr double kInfinity = Limits::infinity();

// The high part of ln(2) has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// exp(r) for |r| <= ln(2) / 2, to 1.3e-17 and 7.8e-9.
constexpr std::array kExpDouble = {2.510038549551032e-08,
                                   2.7620088445409746e-07,
                                   2.7557268459997064e-06,
                                   2.4801521295954376e-05,
                                   0.00019841269863053618,
                                   0.0013888888917213717,
                                   0.008333333333330062,
                                   0.04166666666662413,
                                   0.16666666666666669,
                                   0.5000000000000001,
                                   1.0,
                                   1.0};
constexpr std::array kExpFloat = {0.0013926183587713494,
                                  0.008363179052722578,
                                  0.041666554617204574,
                                  0.16666576989698775,
                                  0.5,
                                  1.0,
                                  1.0};
// (exp(r) - 1) / r for |r| <= ln(2) / 32; it leaves 1.4e-17 in the exponential.
constexpr std::array kExpNearZero = {0.0013889063802859378, 0.008333473254390189,
                                     0.04166666666358256,   0.16666666664199864,
                                     0.5000000000000001,    1.0000000000000007};
// 2^(i / 16).
constexpr std::array kRootsOfTwo = {
    0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
    0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
    0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
    0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, to 1.4e-18 and 1.4e-9.
constexpr std::array kExpm1Double = {2.091475563668396e-09,
                                     2.510531273507981e-08,
                                     2.7557273477878146e-07,
                                     2.755725516998775e-06,
                                     2.4801587325678247e-05,
                                     0.0001984126987500229,
                                     0.0013888888888883711,
                                     0.008333333333326084,
                                     0.04166666666666667,
                                     0.1666666666666667,
                                     0.5};
constexpr std::array kExpm1Float = {0.00019891080727802408, 0.0013933730720456028,
                                    0.008333310844331919,   0.0416664641973636,
                                    0.16666666681704922,    0.5};
// (2 atanh(s) / s - 2) / s^2 in s^2, for |s| <= 0.1716; it leaves 4.6e-18 and 2.8e-9 in the
// logarithm.
constexpr std::array kAtanhDouble = {0.14616585424888623, 0.15331710618210773, 0.18182889455674947,
                                     0.22222211130259878, 0.2857142862600327,  0.39999999999899444,
                                     0.666666666666667};
constexpr std::array kAtanhFloat = {0.29580277153840323, 0.3998877334331118, 0.6666668505722507};
// (2 atanh(s) - 2 s - 2/3 s^3) / s^5 in s^2, to 1.9e-18.
constexpr std::array kAtanhTail = {
    0.11723454509814604, 0.11706209953545593, 0.1333480567929862, 0.15384594944397145,
    0.18181818335562422, 0.22222222221655138, 0.2857142857142937, 0.4};
// (tanh(x) / x - 1) / x^2 in x^2, for |x| <= kTanhSplit, to 3.9e-18 and 4.3e-8.
constexpr double kTanhSplit = 0.625;
constexpr std::array kTanhDouble = {
    6.485163482777922e-06, -3.120110142576322e-05, 9.257116129553425e-05, -0.00023759064960553755,
    0.0005896606577756978, -0.001455775412047804,  0.0035921217511549622, -0.008863235103240878,
    0.021869488519008305,  -0.05396825396789699,   0.13333333333333042,   -0.3333333333333333};
constexpr std::array kTanhFloat = {-0.006096714165902247, 0.0209971789990695, -0.05385090957851203,
                                   0.1333276973697631, -0.33333328944134255};

struct Format {
  int mantissa_bits;
  int bias;
  double underflow;  // Below this exp is 0,
  double overflow;   // and from this on infinite.
  double ln2_high;
  double ln2_low;
  std::span<const double> exp;
  std::span<const double> expm1;
  std::span<const double> atanh;
  std::span<const double> tanh;
};
constexpr Format kDouble{52,      1023,       -746,         710,          kLn2High,
                         kLn2Low, kExpDouble, kExpm1Double, kAtanhDouble, kTanhDouble};
constexpr Format kFloat{
    23,        127,         -104,        89,        0x1.62e4p-1, std::numbers::ln2 - 0x1.62e4p-1,
    kExpFloat, kExpm1Float, kAtanhFloat, kTanhFloat};

const Format& format_of(const Vector& x) { return x.is_double() ? kDouble : kFloat; }

// x + low - n ln(2).
Vector reduced(const Vector& x, const Vector& low, const Vector& n) {
  const Format& format = format_of(x);
  const Vector exact = multiply_add(n, -format.ln2_high, x);
  return low.empty() ? multiply_add(n, -format.ln2_low, exact)
                     : exact + multiply_add(n, -format.ln2_low, low);
}

// With a table in two registers, n can be a multiple of 1/16, which halves the polynomial.
Vector exp_by_table(const Vector& x, const Vector& low, const Vector& is_representable) {
  const double rounder = rounder_for(x) / kRootsOfTwo.size();
  const Vector shifted = multiply_add(x, std::numbers::log2e, rounder);
  const Vector n = shifted - rounder;
  const Vector r = reduced(x, low, n);
  const Vector root = avx512::look_up(kRootsOfTwo, shifted);
  const Vector step = root * r;
  return avx512::scale(multiply_add(step, horner(r, kExpNearZero), root), n, is_representable);
}

/// x = mantissa * 2^exponent. For 0 and infinity the mantissa is finite and the exponent infinite;
/// for a negative x or NaN, one of them is NaN.
struct Split {
  Vector mantissa;
  Vector exponent;
};

// The mantissa is in [sqrt(1/2), sqrt(2)].
Split split_around_one(const Vector& x) {
  if (avx512::takes(x)) {
    const Vector mantissa = avx512::mantissa(x);
    const Vector exponent = avx512::exponent(x);
    const Vector is_high = mantissa > std::numbers::sqrt2;
    return {select(is_high, mantissa * 0.5, mantissa), select(is_high, exponent + 1, exponent)};
  }
  const Format& format = format_of(x);
  const double whole = std::ldexp(1, format.mantissa_bits);
  const Vector is_subnormal = x < std::ldexp(1, 1 - format.bias);
  const Vector normal = select(is_subnormal, x * whole, x);
  const Vector shifted =
      add_bits(normal, subtract_bits(filled_like(x, 1), std::numbers::sqrt2 / 2));
  const Vector mantissa = add_bits(subtract_bits(normal, and_bits(shifted, -kInfinity)), 1);
  // Older CPUs cannot convert int64 vectors, so the exponent is put into the last bits of `whole`.
  const Vector raised = xor_bits(shift_right(shifted, format.mantissa_bits), whole);
  const Vector exponent =
      raised - select(is_subnormal, filled_like(x, whole + format.bias + format.mantissa_bits),
                      whole + format.bias);
  const Vector at_most_zero = select(equal(x, 0), filled_like(x, -kInfinity), Limits::quiet_NaN());
  return {mantissa, select(x > 0, select(x < kInfinity, exponent, x), at_most_zero)};
}

/// A number as the sum of two.
struct Extended {
  Vector high;
  Vector low;
};

// Exact if `larger` is zero or the larger in size.
Extended ordered_sum(const Vector& larger, const Vector& smaller) {
  const Vector total = larger + smaller;
  return {total, (larger - total) + smaller};
}

Extended product(const Vector& x, const Vector& y) {
  const Vector rounded = x * y;
  return {rounded, multiply_add(x, y, -rounded)};
}

// The series of `log` below, to 2^-64: its first two terms keep their rounding errors.
Extended extended_log(const Vector& x) {
  constexpr double kTwoThirdsLow = 0x1.5555555555555p-55;
  const auto [mantissa, exponent] = split_around_one(x);
  const Vector f = mantissa - 1;
  const auto [divisor, divisor_low] = ordered_sum(1, mantissa);
  const Vector inverse = 1 / divisor;
  const Vector s = f * inverse;
  const Vector s_low = multiply_add(-s, divisor_low, multiply_add(-s, divisor, f)) * inverse;
  const auto [z, z_low] = product(s, s);
  const auto [cube, cube_low] = product(z, s);
  const auto [second, second_low] = product(cube, 2.0 / 3);

  const Extended head = ordered_sum(exponent * kLn2High, s + s);
  const Extended body = ordered_sum(head.high, second);
  Vector rest = multiply_add(multiply_add(z_low, s, cube_low), 2.0 / 3, second_low);
  rest = multiply_add(s_low, horner(z, std::array{2.0, 2.0, 2.0}), rest);
  rest = multiply_add(exponent, kLn2Low, rest + (head.low + body.low));
  rest = multiply_add(cube, multiply_add(z, horner(z, kAtanhTail), kTwoThirdsLow), rest);
  const Extended total = ordered_sum(body.high, rest);
  return {select(equal(abs(exponent), kInfinity), exponent, total.high), total.low};
}

Vector power_of_positive(const Vector& base, const Vector& exponent) {
  if (!base.is_double()) return to_float(exp(to_double(exponent) * log(to_double(base))));
  const Extended logarithm = extended_log(base);
  const auto [high, low] = product(exponent, logarithm.high);
  const Vector is_in_range = abs(high) < -kDouble.underflow;
  return exp(high, select(is_in_range, multiply_add(exponent, logarithm.low, low), 0));
}

}  // namespace

double rounder_for(const Vector& x) { return std::ldexp(1.5, format_of(x).mantissa_bits); }

Vector times_sign(const Vector& x, const Vector& other) {
  return xor_bits(x, and_bits(other, -0.0));
}

// exp(x) = 2^n exp(r), where n is the integer nearest to x / ln(2).
Vector exp(const Vector& x, const Vector& low) {
  const Format& format = format_of(x);
  // Many CPUs are slow to underflow, so such lanes are masked off, or compute exp(0).
  const Vector is_representable = !(x < format.underflow);
  Vector bounded = at_most(x, format.overflow);
  if (avx512::takes(x) && x.is_double()) return exp_by_table(bounded, low, is_representable);
  if (!avx512::takes(x)) bounded = select(is_representable, bounded, 0);

  const double rounder = rounder_for(x) + 2 * format.bias;
  const Vector shifted = multiply_add(bounded, std::numbers::log2e, rounder);
  const Vector n = shifted - rounder;
  const Vector near_one = horner(reduced(bounded, low, n), format.exp);
  if (avx512::takes(x)) return avx512::scale(near_one, n, is_representable);

  // 2^n as two factors, so that subnormal and nearly overflowing results come out right.
  const Vector second = select(has_bit(bounded, -1), filled_like(x, 0x1p-60), 0x1p60);
  const Vector first = subtract_bits(shift_left(shifted, format.mantissa_bits), second);
  return near_one * first * select(is_representable, second, 0);
}

// 2^n (1 + r) - 1 comes first, since it cancels. Everything is halved, as 2^n may overflow.
Vector expm1(const Vector& x) {
  constexpr double kMinusOneBelow = -40;
  const Format& format = format_of(x);
  const Vector bounded = at_least(at_most(x, format.overflow), kMinusOneBelow);
  const double rounder = rounder_for(x) + format.bias - 1;
  const Vector shifted = multiply_add(bounded, std::numbers::log2e, rounder);
  const Vector n = shifted - rounder;
  const Vector high = multiply_add(n, -format.ln2_high, bounded);
  const Vector low = n * -format.ln2_low;
  const Vector r = high + low;
  const Vector rest = multiply_add(r * r, horner(r, format.expm1), low);
  const Vector scale = shift_left(shifted, format.mantissa_bits);
  const Vector half = multiply_add(scale, rest, multiply_add(scale, high, scale - 0.5));
  return select(abs(x) < 0x1p-60, x, half + half);
}

Vector tanh(const Vector& x) {
  const Vector size = abs(x);
  const Vector square = x * x;
  const Vector near = multiply_add(size * square, horner(square, format_of(x).tanh), size);
  const Vector far = 1 - 2 / (exp(size + size) + 1);
  return times_sign(select(size < kTanhSplit, near, far), x);
}

// With f = mantissa - 1 and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - s^2 P(s^2)). The
// large terms f and exponent * ln(2) are exact, and are added last.
Vector log(const Vector& x) {
  const Format& format = format_of(x);
  const auto [mantissa, exponent] = split_around_one(x);
  const Vector f = mantissa - 1;
  const Vector s = f / (mantissa + 1);
  const Vector z = s * s;
  const Vector remainder = multiply_add(z, horner(z, format.atanh), -f);
  const Vector small = multiply_add(s, remainder, exponent * format.ln2_low);
  return multiply_add(exponent, format.ln2_high, f + small);
}

// The correction puts back what rounding 1 + x lost. The derivative has the same reciprocal.
Vector log1p(const Vector& x) {
  const Vector u = x + 1;
  const Vector correction = (x - (u - 1)) * (1 / u);
  const Vector plain = log(u);
  return select(equal(u, 1), x, select(equal(correction, correction), plain + correction, plain));
}

void add_compensated(Vector& sum, Vector& error, const Vector& term) {
  const Vector total = sum + term;
  const Vector taken = total - sum;
  error = error + ((sum - (total - taken)) + (term - taken));
  sum = total;
}

// A lane multiplies at most 512 mantissas below 2, or 1024 below sqrt(2), so nothing overflows.
LongProduct LongProduct::times(const Vector& x) const {
  const Split factor =
      avx512::takes(x) ? Split{avx512::mantissa(x), avx512::exponent(x)} : split_around_one(x);
  const auto [high, low] = product(mantissa, factor.mantissa);
  return {high, multiply_add(error, factor.mantissa, low), exponent + factor.exponent};
}

std::array<Vector, 2> LongProduct::logarithm() const {
  const Split rest = split_around_one(mantissa);
  const Vector twos = exponent + rest.exponent;
  return {twos * kLn2High, log(rest.mantissa) + multiply_add(twos, kLn2Low, error / mantissa)};
}

// The special cases are those of C.
Vector pow(const Vector& base, const Vector& exponent) {
  const Vector size = abs(base);
  const Vector is_whole = equal(floor(exponent), exponent);
  const Vector is_odd = is_whole && floor(exponent * 0.5) < exponent * 0.5;
  const Vector is_one = equal(exponent, 0) || equal(base, 1) || (equal(size, 1) && is_whole);
  const Vector plain = select(is_one, 1, power_of_positive(size, exponent));
  const Vector is_complex = base < 0 && base > -kInfinity && !is_whole;
  return select(is_complex, Limits::quiet_NaN(), times_sign(plain, select(is_odd, base, 0)));
}

}  // namespace stitch::detail
