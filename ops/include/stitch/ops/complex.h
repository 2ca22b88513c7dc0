#pragma once

#include <stitch/ops/reductions.h>

// Functions have the meaning and the branch cuts that they have in <complex>.

namespace stitch {

/// Complex numbers, as two real values whose shapes broadcast. Their ops are made of real ones, so
/// they fuse and have derivatives like any other. Fetch and differentiate the parts.
struct Complex {
  Value real;
  Value imag;
};

/// A Complex argument and the line of the call. Never name this type; it only appears as a
/// parameter.
struct ComplexOperand : Complex {
  ComplexOperand(Complex z, std::source_location line = std::source_location::current())
      : Complex(std::move(z)), where(line) {}
  ComplexOperand(Value x, Value y, std::source_location line = std::source_location::current())
      : Complex{std::move(x), std::move(y)}, where(line) {}
  std::source_location where;
};

STITCH_API Complex operator+(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex operator+(const ComplexOperand& a, const Operand& b);
STITCH_API Complex operator+(const Operand& a, const ComplexOperand& b);
STITCH_API Complex operator-(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex operator-(const ComplexOperand& a, const Operand& b);
STITCH_API Complex operator-(const Operand& a, const ComplexOperand& b);
STITCH_API Complex operator*(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex operator*(const ComplexOperand& a, const Operand& b);
STITCH_API Complex operator*(const Operand& a, const ComplexOperand& b);
/// A divisor's squared magnitude may lie beyond the range of its type.
STITCH_API Complex operator/(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex operator/(const ComplexOperand& a, const Operand& b);
STITCH_API Complex operator/(const Operand& a, const ComplexOperand& b);
STITCH_API Complex operator-(const ComplexOperand& z);

STITCH_API Complex polar(const Operand& magnitude, const Operand& phase);
STITCH_API Complex conj(const ComplexOperand& z);
STITCH_API Value abs(const ComplexOperand& z);
/// The squared magnitude. Unlike `abs`, it has derivatives at 0.
STITCH_API Value norm(const ComplexOperand& z);
STITCH_API Value arg(const ComplexOperand& z);

STITCH_API Complex exp(const ComplexOperand& z);
STITCH_API Complex log(const ComplexOperand& z);
STITCH_API Complex sqrt(const ComplexOperand& z);
STITCH_API Complex pow(const ComplexOperand& base, const Operand& exponent);
STITCH_API Complex pow(const ComplexOperand& base, const ComplexOperand& exponent);
/// exp(-z^2) erfc(-iz), whose real part is the Voigt profile.
STITCH_API Complex faddeeva(const ComplexOperand& z);

STITCH_API Complex select(const Operand& condition, const ComplexOperand& if_true,
                          const ComplexOperand& if_false);
STITCH_API Complex sum(const ComplexOperand& z, const Axes& axes = {},
                       KeepDims keep = KeepDims::kNo);

}  // namespace stitch
