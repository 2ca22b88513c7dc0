#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "executor/src/cpu/llvm/vector_builder.h"

// The polynomials are Chebyshev fits (mpmath's chebyfit at 60 digits), highest power first.

namespace stitch::detail {
namespace {

using V = llvm::Value*;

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
// (2 atanh(s) / s - 2) / s^2 in s^2, for |s| <= 0.1716; it leaves 4.6e-18 in the logarithm.
constexpr std::array kAtanh = {0.14616585424888623, 0.15331710618210773, 0.18182889455674947,
                               0.22222211130259878, 0.2857142862600327,  0.39999999999899444,
                               0.666666666666667};

// The high part of ln(2) has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

struct ExpFormat {
  int mantissa_bits;
  int bias;
  double underflow;  // Below this the result is 0,
  double overflow;   // and from this on infinite.
  double ln2_high;
  double ln2_low;
  std::span<const double> polynomial;
};
constexpr ExpFormat kDouble{52, 1023, -746, 710, kLn2High, kLn2Low, kExpDouble};
constexpr ExpFormat kFloat{23,       127, -104, 89, 0x1.62e4p-1, std::numbers::ln2 - 0x1.62e4p-1,
                           kExpFloat};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kCurrentRounding = 4;
// For getmant: into [1, 2), and NaN for a negative number.
constexpr int kMantissaControl = 0b1100;

V real(V like, double value) { return llvm::ConstantFP::get(like->getType(), value); }
V integer(V like, std::int64_t value) {
  return llvm::ConstantInt::getSigned(like->getType(), value);
}
bool is_double(V x) { return x->getType()->getScalarType()->isDoubleTy(); }

V multiply_add(VectorBuilder& b, V x, V y, V z) {
  return b.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x->getType()}, {x, y, z});
}

V horner(VectorBuilder& b, V x, std::span<const double> coefficients) {
  V total = real(x, coefficients[0]);
  for (const double coefficient : coefficients.subspan(1))
    total = multiply_add(b, total, x, real(x, coefficient));
  return total;
}

V bits_of(VectorBuilder& b, V x) {
  return b.CreateBitCast(x,
                         llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(x->getType())));
}

int lanes_per_register(V x) { return is_double(x) ? 8 : 16; }

bool fills_avx512(const VectorBuilder& b, V x) {
  return host_target().has_avx512 && b.lanes % lanes_per_register(x) == 0;
}

// Applies an AVX-512 intrinsic to each register of its vector operands. Lanes outside `mask` are
// zero.
V per_register(VectorBuilder& b, llvm::Intrinsic::ID id, std::initializer_list<V> operands,
               V mask = nullptr) {
  const int width = lanes_per_register(*operands.begin());
  llvm::Type* mask_type = b.getIntNTy(width);
  llvm::SmallVector<V> parts;
  for (int first = 0; first < b.lanes; first += width) {
    const auto part = [&](V whole) {
      return b.CreateShuffleVector(whole, llvm::createSequentialMask(first, width, 0));
    };
    llvm::SmallVector<V> arguments;
    for (V operand : operands)
      arguments.push_back(operand->getType()->isVectorTy() ? part(operand) : operand);
    arguments.append({real(arguments[0], 0),
                      mask != nullptr ? b.CreateBitCast(part(mask), mask_type)
                                      : llvm::Constant::getAllOnesValue(mask_type),
                      b.getInt32(kCurrentRounding)});
    parts.push_back(b.CreateIntrinsic(id, {}, arguments));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b, parts);
}

// In two steps, so that subnormal and nearly overflowing results come out right.
V scale_by_power_of_two(VectorBuilder& b, V x, V power, const ExpFormat& format) {
  V biased = b.CreateAdd(power, integer(power, std::int64_t{2} * format.bias));
  V half = b.CreateLShr(biased, 1);
  for (V exponent : {half, b.CreateSub(biased, half)}) {
    x = b.CreateFMul(x, b.CreateBitCast(b.CreateShl(exponent, format.mantissa_bits), x->getType()));
  }
  return x;
}

// x = mantissa * 2^exponent with the mantissa in [sqrt(1/2), sqrt(2)]. For 0 and infinity the
// mantissa is finite and the exponent infinite; for a negative x or NaN, one of them is NaN.
std::pair<V, V> split_for_log(VectorBuilder& b, V x) {
  if (fills_avx512(b, x)) {
    V mantissa = per_register(b, llvm::Intrinsic::x86_avx512_mask_getmant_pd_512,
                              {x, b.getInt32(kMantissaControl)});
    V exponent = per_register(b, llvm::Intrinsic::x86_avx512_mask_getexp_pd_512, {x});
    V is_high = b.CreateFCmpOGT(mantissa, real(x, std::numbers::sqrt2));
    V halved = b.CreateFMul(mantissa, real(x, 0.5));
    V raised = b.CreateFAdd(exponent, real(x, 1));
    return {b.CreateSelect(is_high, halved, mantissa), b.CreateSelect(is_high, raised, exponent)};
  }
  V is_subnormal = b.CreateFCmpOLT(x, real(x, std::numeric_limits<double>::min()));
  V bits = bits_of(b, b.CreateSelect(is_subnormal, b.CreateFMul(x, real(x, 0x1p54)), x));
  V low_end = bits_of(b, real(x, std::numbers::sqrt2 / 2));
  V shifted = b.CreateAdd(bits, b.CreateSub(bits_of(b, real(x, 1)), low_end));
  V mantissa =
      b.CreateBitCast(b.CreateAdd(b.CreateAnd(shifted, (1ULL << 52U) - 1), low_end), x->getType());
  // Older CPUs cannot convert int64 vectors, so the exponent is put into the mantissa of 2^52.
  V raised = b.CreateBitCast(b.CreateOr(b.CreateLShr(shifted, 52), bits_of(b, real(x, 0x1p52))),
                             x->getType());
  V exponent = b.CreateFSub(
      raised, b.CreateSelect(is_subnormal, real(x, 0x1p52 + 1023 + 54), real(x, 0x1p52 + 1023)));
  V at_most_zero = b.CreateSelect(b.CreateFCmpOEQ(x, real(x, 0)), real(x, -kInfinity),
                                  real(x, std::numeric_limits<double>::quiet_NaN()));
  V positive = b.CreateSelect(b.CreateFCmpOLT(x, real(x, kInfinity)), exponent, x);
  return {mantissa, b.CreateSelect(b.CreateFCmpOGT(x, real(x, 0)), positive, at_most_zero)};
}

}  // namespace

// exp(x) = 2^n exp(r), where n is the integer nearest to x / ln(2).
V VectorBuilder::exp(V x) {
  const ExpFormat& format = is_double(x) ? kDouble : kFloat;
  // Many CPUs are slow to underflow, so such lanes are masked off, or compute exp(0).
  V is_representable = CreateFCmpUGE(x, real(x, format.underflow));
  x = CreateSelect(CreateFCmpOGT(x, real(x, format.overflow)), real(x, format.overflow), x);
  if (!fills_avx512(*this, x)) x = CreateSelect(is_representable, x, real(x, 0));

  V rounder = real(x, std::ldexp(1.5, format.mantissa_bits));
  V shifted = multiply_add(*this, x, real(x, std::numbers::log2e), rounder);
  V n = CreateFSub(shifted, rounder);
  V r = multiply_add(*this, n, real(x, -format.ln2_low),
                     multiply_add(*this, n, real(x, -format.ln2_high), x));
  V reduced = horner(*this, r, format.polynomial);

  if (fills_avx512(*this, x)) {
    const auto scale = is_double(x) ? llvm::Intrinsic::x86_avx512_mask_scalef_pd_512
                                    : llvm::Intrinsic::x86_avx512_mask_scalef_ps_512;
    return per_register(*this, scale, {reduced, n}, is_representable);
  }
  V power = CreateSub(bits_of(*this, shifted), bits_of(*this, rounder));
  return CreateSelect(is_representable, scale_by_power_of_two(*this, reduced, power, format),
                      real(x, 0));
}

// With f = mantissa - 1 and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - s^2 P(s^2)). The
// large terms f and exponent * ln(2) are exact, and are added last.
V VectorBuilder::log(V x) {
  if (!is_double(x))
    return CreateFPTrunc(log(CreateFPExt(x, vector_type(DType::kFloat64))), x->getType());
  const auto [mantissa, exponent] = split_for_log(*this, x);
  V f = CreateFSub(mantissa, real(x, 1));
  V s = CreateFDiv(f, CreateFAdd(mantissa, real(x, 1)));
  V z = CreateFMul(s, s);
  V remainder = multiply_add(*this, z, horner(*this, z, kAtanh), CreateFNeg(f));
  V small = multiply_add(*this, s, remainder, CreateFMul(exponent, real(x, kLn2Low)));
  return multiply_add(*this, exponent, real(x, kLn2High), CreateFAdd(f, small));
}

// The correction puts back what rounding 1 + x lost.
V VectorBuilder::log1p(V x) {
  V u = CreateFAdd(x, real(x, 1));
  V correction = CreateFDiv(CreateFSub(x, CreateFSub(u, real(x, 1))), u);
  V plain = log(u);
  V corrected =
      CreateSelect(CreateFCmpORD(correction, correction), CreateFAdd(plain, correction), plain);
  return CreateSelect(CreateFCmpOEQ(u, real(x, 1)), x, corrected);
}

}  // namespace stitch::detail
