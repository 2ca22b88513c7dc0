#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

// For the results, which are plain data but may hold many names. It is not public.

namespace stitch::fit::detail {

/// Finds names in a long list, which its owner may change between calls. Several threads may
/// search at once. A copy starts empty.
class NameIndex {
 public:
  NameIndex() = default;
  NameIndex(const NameIndex& /*other*/) noexcept {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): nothing is copied.
  NameIndex& operator=(const NameIndex& /*other*/) noexcept { return *this; }
  ~NameIndex() = default;

  /// The position of `name` among `count` names, or `count` if it is not there.
  [[nodiscard]] std::size_t find(std::string_view name, std::size_t count,
                                 const std::function<std::string_view(std::size_t)>& name_at) const;

 private:
  mutable std::mutex mutex_;
  /// The hashes of the names, sorted, with the positions that they had then.
  mutable std::vector<std::pair<std::size_t, std::size_t>> positions_;
};

}  // namespace stitch::fit::detail
