#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace stitch::detail {

/// The positions that a slice takes from an axis.
struct SliceRange {
  /// `settings` are the ints of a slice node.
  SliceRange(std::span<const std::int64_t> settings, std::int64_t axis_size) {
    const auto clamped = [&](std::int64_t index) {
      return std::clamp<std::int64_t>(index < 0 ? index + axis_size : index, 0, axis_size);
    };
    start = clamped(settings[1]);
    const std::int64_t span = clamped(settings[2]) - start;
    count = span > 0 ? (span - 1) / settings[3] + 1 : 0;
    step = count > 1 ? settings[3] : 1;
  }

  std::int64_t start;
  std::int64_t count;
  std::int64_t step;
};

}  // namespace stitch::detail
