#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/shapes.h>

#include <cmath>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

constexpr double kMaxMultipliedPower = 16;

Complex operator+(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  return {a.real + b.real, a.imag + b.imag};
}

Complex operator+(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return {a.real + b, a.imag};
}

Complex operator+(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  return {a + b.real, b.imag};
}

Complex operator-(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  return {a.real - b.real, a.imag - b.imag};
}

Complex operator-(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return {a.real - b, a.imag};
}

Complex operator-(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  return {a - b.real, -b.imag};
}

Complex operator*(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

Complex operator*(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return {a.real * b, a.imag * b};
}

Complex operator*(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  return {a * b.real, a * b.imag};
}

Complex operator/(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  return a * (1 / b);
}

Complex operator/(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return {a.real / b, a.imag / b};
}

Complex operator/(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  // Where the squared magnitude would leave the range of its type, a power of two brings it back.
  const Value squared = norm(b);
  const bool is_wide = squared.dtype() == DType::kFloat64;
  const double shift = is_wide ? 0x1p600 : 0x1p80;
  const Value is_tiny = squared * (is_wide ? 0x1p-60 : 0x1p-30) == 0;
  const Value scale = select(squared == HUGE_VAL, literal(squared, 1 / shift),
                             select(is_tiny, literal(squared, shift), 1));
  const Complex scaled = b * scale;
  return conj(scaled) * (a / norm(scaled)) * scale;
}

Complex operator-(const ComplexOperand& z) {
  const CallSite site(z.where);
  return {-z.real, -z.imag};
}

Complex polar(const Operand& magnitude, const Operand& phase) {
  const CallSite site(magnitude);
  const auto [radius, angle] = require_floating("polar", magnitude, phase);
  return {radius * cos(angle), radius * sin(angle)};
}

Complex conj(const ComplexOperand& z) {
  const CallSite site(z.where);
  return {z.real, -z.imag};
}

Value abs(const ComplexOperand& z) {
  const CallSite site(z.where);
  return hypot(z.real, z.imag);
}

Value norm(const ComplexOperand& z) {
  const CallSite site(z.where);
  return square(z.real) + square(z.imag);
}

Value arg(const ComplexOperand& z) {
  const CallSite site(z.where);
  return atan2(z.imag, z.real);
}

Complex exp(const ComplexOperand& z) {
  const CallSite site(z.where);
  return polar(exp(z.real), z.imag);
}

Complex log(const ComplexOperand& z) {
  const CallSite site(z.where);
  return {log(abs(z)), arg(z)};
}

// The smaller part follows from the larger by a division, so that nothing cancels.
Complex sqrt(const ComplexOperand& z) {
  const CallSite site(z.where);
  const Value is_left = z.real < 0;
  const Value larger = sqrt(0.5 * (abs(z) + select(is_left, -z.real, z.real)));
  const Value smaller = xdivy(0.5 * z.imag, larger);
  return select(is_left, Complex{smaller, larger} * copysign(1, z.imag), {larger, smaller});
}

Complex pow(const ComplexOperand& base, const Operand& exponent) {
  const CallSite site(exponent);
  // Products have derivatives at 0, where there is no phase.
  const double number = ValueAccess::is_number(exponent) ? ValueAccess::real(exponent) : 0;
  if (number >= 1 && number <= kMaxMultipliedPower && std::trunc(number) == number) {
    const Complex factor{base.real, base.imag};
    Complex product = factor;
    for (int count = 1; count < number; ++count) product = product * factor;
    return product;
  }
  return polar(pow(abs(base), exponent), arg(base) * exponent);
}

Complex pow(const ComplexOperand& base, const ComplexOperand& exponent) {
  const CallSite site(base.where);
  const Value radius = abs(base);
  const Value angle = arg(base);
  // A base of 0 has no phase.
  return polar(pow(radius, exponent.real) * exp(-angle * exponent.imag),
               angle * exponent.real + exponent.imag * log(select(radius == 0, 1, radius)));
}

Complex select(const Operand& condition, const ComplexOperand& if_true,
               const ComplexOperand& if_false) {
  const CallSite site(condition);
  return {select(condition, if_true.real, if_false.real),
          select(condition, if_true.imag, if_false.imag)};
}

Complex sum(const ComplexOperand& z, const Axes& axes, KeepDims keep) {
  const CallSite site(z.where);
  // A part may lack axes that the other has.
  const Extents shape = extents(z.real + z.imag);
  return {sum(broadcast_to(z.real, shape), axes, keep),
          sum(broadcast_to(z.imag, shape), axes, keep)};
}

}  // namespace stitch
