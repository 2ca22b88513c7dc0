#pragma once

#include "executor/src/cpu/llvm/vector.h"
#include "graph/src/primitive.h"

// Functions of float32 or float64 vectors. Unless one says otherwise, it is within 2 ulp, and right
// at zeros, infinities, NaN and subnormals. Their polynomials are Chebyshev fits (mpmath's chebyfit
// at 50 digits or more).

namespace stitch::detail {

struct Inlined {
  Vector value;  ///< Empty if the primitive's own kernel must be called.
  /// If not empty, the lanes in which that kernel has to replace the value.
  Vector is_unusual;
};

/// The vector form of a function, if it has one for this CPU and type.
Inlined inline_function(Native op, std::span<const Vector> operands);

/// Added to a number, it leaves the nearest integer in the last bits.
double rounder_for(const Vector& x);
/// Negated where `other` has a sign.
Vector times_sign(const Vector& x, const Vector& other);

/// exp(x + low), where `low`, if given, is finite and of the size of a rounding error.
Vector exp(const Vector& x, const Vector& low = {});
Vector log(const Vector& x);
Vector log1p(const Vector& x);

/// Two-sum: adds `term` to `sum`, and what that rounds away to `error`.
void add_compensated(Vector& sum, Vector& error, const Vector& term);

// The rest need fused multiply-adds.

/// (mantissa + error) * 2^exponent: a product of many numbers, which is cheaper than the sum of
/// their logarithms, and more accurate.
struct LongProduct {
  /// In all lanes together, of which there are at least four.
  static constexpr int kMaxFactors = 4096;

  Vector mantissa;
  Vector error;
  Vector exponent;

  [[nodiscard]] LongProduct times(const Vector& x) const;
  /// As two terms.
  [[nodiscard]] std::array<Vector, 2> logarithm() const;
};

Vector expm1(const Vector& x);
Vector tanh(const Vector& x);
Vector pow(const Vector& base, const Vector& exponent);

struct SineAndCosine {
  Vector sine;
  Vector cosine;
  Vector is_too_large;
};
SineAndCosine sine_and_cosine(const Vector& x);

Vector erf(const Vector& x);
/// Within 4 ulp.
Vector erfc(const Vector& x);

// These take float64 alone. They give the derivative of that order, by the formulas of the kernels.

Inlined erfcx(const Vector& x, const Vector& order);
Inlined faddeeva(const Vector& x, const Vector& y, const Vector& order, bool is_real_part);

}  // namespace stitch::detail
