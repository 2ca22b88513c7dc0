#pragma once

#include "executor/src/kernel/kernel.h"

namespace stitch::detail {

/// The running results of one reduction in a loop: one copy per task that adds to the same
/// elements.
class LoopTotals {
 public:
  LoopTotals(Code code, DType dtype) : code_(code), dtype_(dtype) {}

  /// Before each run of the loop.
  void reset(std::int64_t element_count, std::int64_t copies);

  /// Where a copy's values start, and how many bytes behind each value its rounding error is.
  [[nodiscard]] std::intptr_t address(std::int64_t task) const {
    return reinterpret_cast<std::intptr_t>(memory_.data()) + (copies_ > 1 ? task * 2 * plane_ : 0);
  }
  [[nodiscard]] std::intptr_t error_distance() const { return plane_; }

  /// Adds a kernel's results per lane to the element at `target`.
  void add_lanes(const KernelArgument& target, const void* values, const void* errors,
                 std::int64_t lanes) const;
  /// Combines the copies, in order, into the result.
  void finish(void* result);

 private:
  Code code_;
  DType dtype_;
  std::int64_t element_count_ = 0;
  std::int64_t copies_ = 0;
  std::intptr_t plane_ = 0;
  std::vector<std::byte> memory_;
};

}  // namespace stitch::detail
