#pragma once

#include <stitch/ops/complex.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <concepts>
#include <vector>

// Shapes and linear algebra of complex arrays. Each function means what its real namesake does.

namespace stitch {

/// Real values as complex ones.
STITCH_API Complex to_complex(const Operand& x);
/// `z` with both parts in their common shape.
STITCH_API Complex broadcast_parts(const ComplexOperand& z);

/// Applies an op that is linear, and has real coefficients, to both parts. For example,
/// `map_parts(z, [](const Value& x) { return roll(x, 1); })`.
template <std::invocable<const Value&> Function>
Complex map_parts(const ComplexOperand& z, const Function& function) {
  const Complex whole = broadcast_parts(z);
  return {function(whole.real), function(whole.imag)};
}

STITCH_API Complex reshape(const ComplexOperand& z, const Extents& shape);
STITCH_API Complex broadcast_to(const ComplexOperand& z, const Extents& shape);
STITCH_API Complex expand_dims(const ComplexOperand& z, int axis);
STITCH_API Complex squeeze(const ComplexOperand& z, int axis);
STITCH_API Complex transpose(const ComplexOperand& z, const std::vector<int>& order = {});
/// The conjugate, with the last two axes swapped.
STITCH_API Complex conj_transpose(const ComplexOperand& z);

STITCH_API Complex slice(const ComplexOperand& z, std::int64_t start, std::int64_t stop,
                         int axis = 0, std::int64_t step = 1);
STITCH_API Complex at(const ComplexOperand& z, std::int64_t index, int axis = 0);
STITCH_API Complex gather(const ComplexOperand& z, const Operand& indices, int axis = 0);
STITCH_API Complex mean(const ComplexOperand& z, const Axes& axes = {},
                        KeepDims keep = KeepDims::kNo);

namespace detail {
STITCH_API Complex join_parts(Value (*join)(const ValueList&, int),
                              const std::vector<Complex>& values, int axis);
}  // namespace detail

// These are templates so that braces that could be either list mean real values.
template <std::same_as<Complex> Z = Complex>
Complex stack(const std::vector<Z>& values, int axis = 0) {
  return detail::join_parts(stack, values, axis);
}
template <std::same_as<Complex> Z = Complex>
Complex concatenate(const std::vector<Z>& values, int axis = 0) {
  return detail::join_parts(concatenate, values, axis);
}

STITCH_API Complex matmul(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex matmul(const ComplexOperand& a, const Operand& b);
STITCH_API Complex matmul(const Operand& a, const ComplexOperand& b);

/// With a complex matrix, these solve the real system of twice the size.
STITCH_API Complex solve(const ComplexOperand& a, const ComplexOperand& b);
STITCH_API Complex solve(const ComplexOperand& a, const Operand& b);
STITCH_API Complex solve(const Operand& a, const ComplexOperand& b);
STITCH_API Complex inv(const ComplexOperand& a);

}  // namespace stitch
