#pragma once

#include <stitch/graph/value.h>

#include <limits>

// Ops that take arrays apart and put them together. A negative axis or index counts from the end.

namespace stitch {

/// A `stop` that reaches the end of the axis.
inline constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

/// `x[start:stop:step]` along one axis, clamped to the axis as in Python. `step` is positive.
STITCH_API Value slice(const Operand& x, std::int64_t start, std::int64_t stop, int axis = 0,
                       std::int64_t step = 1);
/// `x[index]` along one axis, which the result lacks.
STITCH_API Value at(const Operand& x, std::int64_t index, int axis = 0);

/// Joins values of one shape along a new axis.
STITCH_API Value stack(const ValueList& values, int axis = 0);
/// Joins values along an axis that they have.
STITCH_API Value concatenate(const ValueList& values, int axis = 0);

/// `x` with `before` and `after` more entries along `axis`, which hold the scalar `fill`.
STITCH_API Value pad(const Operand& x, std::int64_t before, std::int64_t after, int axis = 0,
                     const Operand& fill = false);

/// The entries of `x` along `axis` at int64 `indices`, whose axes take its place (NumPy's `take`).
/// An index out of range makes the run throw RunError.
STITCH_API Value gather(const Operand& x, const Operand& indices, int axis = 0);
/// `x` with `updates` added at `indices`; repeated indices add up. `updates` broadcasts to the
/// shape of `gather(x, indices, axis)`.
STITCH_API Value scatter_add(const Operand& x, const Operand& indices, const Operand& updates,
                             int axis = 0);

}  // namespace stitch
