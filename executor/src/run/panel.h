#pragma once

#include <array>
#include <cstdint>
#include <memory>

namespace stitch::detail {

/// Uninitialized memory in which kernels leave vectors of one length for each other.
class Panel {
 public:
  /// The distance between the vectors, in doubles. It is an odd number of cache lines, so that they
  /// do not compete for the same cache sets.
  static constexpr std::int64_t stride_for(std::int64_t length) {
    return ((length + kLine - 1) / kLine | 1) * kLine;
  }

  /// May move the memory, and lose what it holds.
  void reserve(std::int64_t doubles) {
    const std::int64_t lines = (doubles + kLine - 1) / kLine;
    if (lines <= line_count_) return;
    lines_ = std::make_unique_for_overwrite<Line[]>(lines);
    line_count_ = lines;
  }
  [[nodiscard]] double* data() const { return reinterpret_cast<double*>(lines_.get()); }

 private:
  static constexpr std::int64_t kLine = 8;
  struct alignas(64) Line {
    std::array<double, kLine> values;
  };

  std::unique_ptr<Line[]> lines_;
  std::int64_t line_count_ = 0;
};

}  // namespace stitch::detail
