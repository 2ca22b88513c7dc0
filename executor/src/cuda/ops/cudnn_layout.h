#pragma once

#include "executor/src/cuda/runtime/backend.h"

// cuDNN takes filters in another order than ours, and no padding on one side alone.

namespace stitch::detail::cuda {

/// A stack of packed tensors. Filters have an image for each output.
struct TensorLayout {
  enum Axis : std::uint8_t { kImage, kChannel, kRow, kColumn };
  using Order = std::array<Axis, 4>;

  std::array<std::int64_t, 4> sizes;
  /// The axes in memory, from the outermost.
  Order order;

  /// The elements of one tensor.
  [[nodiscard]] std::int64_t size() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
};

/// The `count` tensors of `array` in another layout, as a vector. An axis that grows ends in zeros,
/// and one that shrinks is cut. Nothing is copied if every element stays in its place.
Array with_layout(const Array& array, std::int64_t count, const TensorLayout& from,
                  const TensorLayout& to, Backend& backend);

}  // namespace stitch::detail::cuda
