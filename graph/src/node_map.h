#pragma once

#include <array>
#include <memory>
#include <vector>

#include "graph/src/node.h"

namespace stitch::detail {

/// A T for each node of one graph, at first T{}. References stay valid as it grows.
///
/// Pages are made on demand, so a small part of a huge graph costs little.
template <class T>
class NodeMap {
 public:
  T& operator[](const Node& node) {
    const std::size_t page = node.id / kPageSize;
    if (page >= pages_.size()) pages_.resize(page + 1);
    if (pages_[page] == nullptr) pages_[page] = std::make_unique<Page>();
    return (*pages_[page])[node.id % kPageSize];
  }

  /// Makes no entry.
  [[nodiscard]] const T& get(const Node& node) const {
    static const T kDefault{};
    const std::size_t page = node.id / kPageSize;
    if (page >= pages_.size() || pages_[page] == nullptr) return kDefault;
    return (*pages_[page])[node.id % kPageSize];
  }

 private:
  static constexpr std::size_t kPageSize = 128;
  using Page = std::array<T, kPageSize>;
  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace stitch::detail
