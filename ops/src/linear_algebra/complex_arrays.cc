#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex_arrays.h>
#include <stitch/ops/linear_algebra.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

Complex to_complex(const Operand& x) {
  const CallSite site(x);
  const Value& real = require_floating("to_complex", x);
  return {real, zeros_like(real)};
}

Complex broadcast_parts(const ComplexOperand& z) {
  const CallSite site(z.where);
  // The sum checks the types and shapes, and is not computed.
  const Value both = z.real + z.imag;
  return {conform(z.real, both), conform(z.imag, both)};
}

Complex reshape(const ComplexOperand& z, const Extents& shape) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return reshape(x, shape); });
}

Complex broadcast_to(const ComplexOperand& z, const Extents& shape) {
  const CallSite site(z.where);
  return {broadcast_to(z.real, shape), broadcast_to(z.imag, shape)};
}

Complex expand_dims(const ComplexOperand& z, int axis) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return expand_dims(x, axis); });
}

Complex squeeze(const ComplexOperand& z, int axis) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return squeeze(x, axis); });
}

Complex transpose(const ComplexOperand& z, const std::vector<int>& order) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return transpose(x, order); });
}

Complex conj_transpose(const ComplexOperand& z) {
  const CallSite site(z.where);
  return conj(map_parts(z, [](const Value& x) {
    if (x.shape().rank() < 2)
      reject<ShapeError>("conj_transpose: {} must have at least two axes", describe(node_of(x)));
    return matrix_transpose(x);
  }));
}

Complex slice(const ComplexOperand& z, std::int64_t start, std::int64_t stop, int axis,
              std::int64_t step) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return slice(x, start, stop, axis, step); });
}

Complex at(const ComplexOperand& z, std::int64_t index, int axis) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return at(x, index, axis); });
}

Complex gather(const ComplexOperand& z, const Operand& indices, int axis) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return gather(x, indices, axis); });
}

Complex mean(const ComplexOperand& z, const Axes& axes, KeepDims keep) {
  const CallSite site(z.where);
  return map_parts(z, [&](const Value& x) { return mean(x, axes, keep); });
}

Complex detail::join_parts(Value (*join)(const ValueList&, int), const std::vector<Complex>& values,
                           int axis) {
  std::vector<Value> real;
  std::vector<Value> imag;
  for (const Complex& z : values) {
    const Complex whole = broadcast_parts(z);
    real.push_back(whole.real);
    imag.push_back(whole.imag);
  }
  return {join(real, axis), join(imag, axis)};
}

Complex matmul(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  const Complex right = broadcast_parts(b);
  const Complex by_real = matmul(a, right.real);
  const Complex by_imag = matmul(a, right.imag);
  return {by_real.real - by_imag.imag, by_real.imag + by_imag.real};
}

Complex matmul(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return map_parts(a, [&](const Value& x) { return matmul(x, b); });
}

Complex matmul(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  return map_parts(b, [&](const Value& x) { return matmul(a, x); });
}

// (P + iQ)(x + iy) = c + id is [[P, -Q], [Q, P]] [x, y] = [c, d], which has the same condition.
Complex solve(const ComplexOperand& a, const ComplexOperand& b) {
  const CallSite site(a.where);
  const auto [p, q] = broadcast_parts(a);
  const auto [c, d] = broadcast_parts(b);
  require_square("solve", p);
  const int rows = std::max(c.shape().rank() - 2, 0);
  if (c.shape().is_scalar() || !compatible({c.shape()[rows]}, {row_count(p.shape())})) {
    reject<ShapeError>("solve: the right-hand side {} must have the rows of the matrix {}",
                       describe(node_of(c)), describe(node_of(p)));
  }
  const Value system = concatenate({concatenate({p, -q}, -1), concatenate({q, p}, -1)}, -2);
  const Value both = solve(system, concatenate({c, d}, rows));

  const int axis = both.shape().rank() - (c.shape().rank() - rows);
  Extents halves = extents(both);
  halves[axis] = extents(p).back();
  halves.insert(halves.begin() + axis, 2);
  const Value parts = reshape(both, halves);
  return {at(parts, 0, axis), at(parts, 1, axis)};
}

Complex solve(const ComplexOperand& a, const Operand& b) {
  const CallSite site(b);
  return solve(a, to_complex(require_floating("solve", b)));
}

Complex solve(const Operand& a, const ComplexOperand& b) {
  const CallSite site(a);
  return map_parts(b, [&](const Value& x) { return solve(a, x); });
}

Complex inv(const ComplexOperand& a) {
  const CallSite site(a.where);
  const Value real = require_square("inv", broadcast_parts(a).real);
  return solve(a, eye(real.graph(), size(real, -1), real.dtype()));
}

}  // namespace stitch
