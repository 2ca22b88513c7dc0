#pragma once

#include <stitch/ops/shapes.h>

// Counter-based random numbers (Philox). A key is any int64 scalar, such as a placeholder for a
// seed. Each element depends on the key and its own position alone: a key gives the same numbers in
// every run and on any number of threads, so use each key for one draw.

namespace stitch {

/// A new key for each int64 `index`, such as the number of a step, a toy or a draw.
STITCH_API Value random_key(const Operand& key, const Operand& index);

/// Uniform between 0 and 1, and never either.
STITCH_API Value random_uniform(const Operand& key, const Extents& shape,
                                DType dtype = DType::kFloat64);
/// Standard normal.
STITCH_API Value random_normal(const Operand& key, const Extents& shape,
                               DType dtype = DType::kFloat64);

}  // namespace stitch
