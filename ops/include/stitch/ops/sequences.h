#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <vector>

// Ops that shift, repeat or order the entries along an axis. A negative axis counts from the end.

namespace stitch {

/// Moves entries `shift` places towards the end of `axis`; those that leave come back at its start.
/// `shift` is a whole number or an int64 scalar, of any size and sign.
STITCH_API Value roll(const Operand& x, const Operand& shift, int axis = 0);

/// The differences of neighbours, x[i + 1] - x[i], taken `order` times.
STITCH_API Value diff(const Operand& x, int order = 1, int axis = -1);

/// `x`, repeated `repeats[i]` times along axis i. As in NumPy, the shorter of the shape and
/// `repeats` gets leading ones.
STITCH_API Value tile(const Operand& x, const std::vector<std::int64_t>& repeats);

/// The int64 positions that put `x` in ascending order. Equal elements keep their order, and NaN
/// comes last.
STITCH_API Value argsort(const Operand& x, int axis = -1);
/// `x` in that order. Each element takes its derivative with it.
STITCH_API Value sort(const Operand& x, int axis = -1);

}  // namespace stitch
