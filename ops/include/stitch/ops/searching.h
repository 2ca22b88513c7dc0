#pragma once

#include <stitch/graph/value.h>

// Ops that find positions. Positions are int64, and have no derivative.

namespace stitch {

/// The position of the first largest or smallest element, or of the first NaN: along `axis`, or in
/// the flattened `x`. No elements are an error.
STITCH_API Value argmax(const Operand& x);
STITCH_API Value argmax(const Operand& x, int axis);
STITCH_API Value argmin(const Operand& x);
STITCH_API Value argmin(const Operand& x, int axis);

enum class Side : std::uint8_t { kLeft, kRight };

/// For each element of `x`, how many of the vector `sorted` are less (kLeft), or less or equal
/// (kRight). NaN counts as largest. A run throws RunError if `sorted` descends anywhere.
STITCH_API Value searchsorted(const Operand& sorted, const Operand& x, Side side = Side::kLeft);

/// The polyline through the points (`knots`, `heights`) at `x`, and the nearest height outside
/// them. Knots ascend. At a knot the slope is that to its right; at the last, that to its left.
STITCH_API Value interp(const Operand& x, const Operand& knots, const Operand& heights);

/// The entries of `x` along `axis` for which the bool vector `condition` holds. Their number is a
/// dynamic size, so under `vmap` the condition must be the same for the whole batch.
STITCH_API Value compress(const Operand& condition, const Operand& x, int axis = 0);

}  // namespace stitch
