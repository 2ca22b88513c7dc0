#pragma once

#include <cstddef>
#include <string_view>

namespace stitch::fit::detail {

/// Reading a mapped page that a file has lost raises SIGBUS. While this lives, the whole mapping
/// then reads as zeros instead, so that the reader can end with an error.
///
/// The handler is installed only while there is a guard, and passes on every other SIGBUS.
class TruncationGuard {
 public:
  /// `mapping` starts at a page.
  explicit TruncationGuard(std::string_view mapping);
  TruncationGuard(const TruncationGuard&) = delete;
  TruncationGuard& operator=(const TruncationGuard&) = delete;
  ~TruncationGuard();

  /// False if too many mappings are guarded at once.
  [[nodiscard]] bool is_active() const;
  [[nodiscard]] bool has_lost_pages() const;

 private:
  std::size_t slot_ = 0;
};

}  // namespace stitch::fit::detail
