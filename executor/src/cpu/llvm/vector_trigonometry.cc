#include <numbers>

#include "executor/src/cpu/llvm/vector_math.h"

namespace stitch::detail {
namespace {

// (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2 in r^2, for |r| <= pi / 4 and a little more.
constexpr std::array kSineDouble = {1.5917286157176264e-10, -2.505112010708436e-08,
                                    2.7557316046063308e-06, -0.00019841269836649343,
                                    0.008333333333330877,   -0.16666666666666666};
constexpr std::array kSineFloat = {-0.00019586377972162633, 0.008332741247020343,
                                   -0.1666666462606746};
constexpr std::array kCosineDouble = {-1.1382104964453494e-11,
                                      2.0876138925294283e-09,
                                      -2.7557317236391144e-07,
                                      2.4801587298697357e-05,
                                      -0.0013888888888887352,
                                      0.041666666666666664,
                                      -0.5};
constexpr std::array kCosineFloat = {2.4546425978519445e-05, -0.0013888295997989502,
                                     0.041666664623187216, -0.5};

struct AngleReduction {
  int sign_bit;
  std::array<double, 3> half_pi;
  double largest;  // Beyond this, three parts of pi are too few.
  std::span<const double> sine;
  std::span<const double> cosine;
};
constexpr AngleReduction kDoubleReduction{
    63,
    {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    0x1p30,
    kSineDouble,
    kCosineDouble};
constexpr AngleReduction kFloatReduction{
    31, {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}, 0x1p14, kSineFloat, kCosineFloat};

}  // namespace

// |x| = n pi / 2 + r, and the last two bits of n choose the function of r and its sign.
SineAndCosine sine_and_cosine(const Vector& x) {
  const AngleReduction& format = x.is_double() ? kDoubleReduction : kFloatReduction;
  const Vector size = abs(x);
  const Vector shifted = multiply_add(size, 2 * std::numbers::inv_pi, rounder_for(x));
  const Vector n = shifted - rounder_for(x);
  Vector r = size;
  for (const double part : format.half_pi) r = multiply_add(n, -part, r);
  const Vector square = r * r;
  const Vector sine = multiply_add(r * square, horner(square, format.sine), r);
  const Vector cosine = multiply_add(square, horner(square, format.cosine), 1);

  const Vector is_odd = has_bit(shifted, 0);
  const Vector second_bit = shift_left(shifted, format.sign_bit - 1);
  return {times_sign(select(is_odd, cosine, sine), xor_bits(second_bit, x)),
          times_sign(select(is_odd, -sine, cosine), second_bit), size > format.largest};
}

}  // namespace stitch::detail
