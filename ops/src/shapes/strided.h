#pragma once

#include <stitch/graph/array.h>

#include <array>

// Index arithmetic that reference kernels share.

namespace stitch::detail {

/// Distances between neighbours along each axis, in elements.
using Strides = std::array<std::int64_t, Shape::kMaxRank>;

Strides row_major_strides(const Shape& shape);

/// The array of `shape` whose element at an index is that of `source` at offset + index . strides.
Array copy_strided(const Array& source, const Shape& shape, const Strides& strides,
                   std::int64_t offset = 0);

/// Stretches sizes of 1 and adds leading axes. Copies nothing if there is nothing to stretch.
Array broadcast_array(const Array& source, const Shape& shape);

/// A shape seen as [outer, size, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis);
  std::int64_t outer = 1;
  std::int64_t size;
  std::int64_t inner = 1;
};

/// `shape` with another size, or symbol, on one axis.
Shape with_dim(const Shape& shape, int axis, std::int64_t dim);

}  // namespace stitch::detail
