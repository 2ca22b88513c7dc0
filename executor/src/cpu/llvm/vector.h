#pragma once

#include <array>
#include <span>

// Lets vector code be written as formulas, in files that need none of LLVM's headers. Each
// operation emits an instruction that rounds as written.

namespace llvm {
class Value;
}

namespace stitch::detail {

class VectorBuilder;

/// A value for each lane of a loop's iteration, in one or more registers. Or a plain number, which
/// takes the type of the other operands.
struct Vector {
  static constexpr int kMaxParts = 4;

  Vector() = default;
  Vector(double plain_number) : number(plain_number) {}

  /// Whether there are no registers: it is a plain number, or nothing.
  [[nodiscard]] bool empty() const { return count == 0; }
  [[nodiscard]] bool is_double() const;
  [[nodiscard]] Vector part(int index) const;

  VectorBuilder* builder = nullptr;
  int count = 0;
  std::array<llvm::Value*, kMaxParts> parts{};
  double number = 0;
};

Vector filled_like(const Vector& x, double value);
Vector operator+(const Vector& x, const Vector& y);
Vector operator-(const Vector& x, const Vector& y);
Vector operator*(const Vector& x, const Vector& y);
Vector operator/(const Vector& x, const Vector& y);
Vector operator-(const Vector& x);
/// x * y + z, rounded once if the CPU can; see Target::has_fma.
Vector multiply_add(const Vector& x, const Vector& y, const Vector& z);
/// What rounding x * y loses. It needs fused multiply-adds.
inline Vector product_error(const Vector& x, const Vector& y) {
  return multiply_add(x, y, -(x * y));
}
/// The coefficient of the highest power comes first.
Vector horner(const Vector& x, std::span<const double> coefficients);
Vector abs(const Vector& x);
Vector floor(const Vector& x);
/// These two keep a NaN in x.
Vector at_most(const Vector& x, const Vector& limit);
Vector at_least(const Vector& x, const Vector& limit);
Vector to_double(const Vector& x);
Vector to_float(const Vector& x);

// Comparisons with NaN are false.
Vector operator<(const Vector& x, const Vector& y);
Vector operator>(const Vector& x, const Vector& y);
Vector equal(const Vector& x, const Vector& y);
Vector operator&&(const Vector& a, const Vector& b);
Vector operator||(const Vector& a, const Vector& b);
Vector operator!(const Vector& a);
/// At least one of the two sides must have registers.
Vector select(const Vector& condition, const Vector& if_true, const Vector& if_false);

// These treat the bits of floating-point numbers as integers.
Vector add_bits(const Vector& x, const Vector& y);
Vector subtract_bits(const Vector& x, const Vector& y);
Vector and_bits(const Vector& x, const Vector& y);
Vector xor_bits(const Vector& x, const Vector& y);
Vector shift_left(const Vector& x, int bits);
Vector shift_right(const Vector& x, int bits);
/// Bit -1 is the sign.
Vector has_bit(const Vector& x, int bit);

/// Instructions of AVX-512, for operands that fill its registers.
namespace avx512 {

bool takes(const Vector& x);
/// In [1, 2). It is 1 for zeros and infinity, and NaN for a negative number.
Vector mantissa(const Vector& x);
/// floor(log2 |x|).
Vector exponent(const Vector& x);
/// x * 2^floor(power), or zero outside `mask`.
Vector scale(const Vector& x, const Vector& power, const Vector& mask);
/// The entry that the last four bits of a double name.
Vector look_up(const std::array<double, 16>& table, const Vector& index);

}  // namespace avx512
}  // namespace stitch::detail
