#pragma once

#include <stitch/executor/cached.h>

#include "ops/src/pin.h"

namespace stitch::detail {

/// The extension of a kPin.
struct CacheSettings final : Extension {
  CacheSettings(std::function<Key()> key_callback, std::vector<std::string> all_tags)
      : key(std::move(key_callback)), tags(std::move(all_tags)) {}
  [[nodiscard]] bool is_pure() const override { return false; }

  std::function<Key()> key;  ///< May be empty.
  std::vector<std::string> tags;
  /// Whether `key` has handles to the graph that do not keep it alive. Another graph that shares
  /// these settings must then do so.
  bool needs_graph = false;
};

inline const CacheSettings& settings_of(const Node& root) {
  return dynamic_cast<const CacheSettings&>(*root.attributes->extension);
}

}  // namespace stitch::detail
