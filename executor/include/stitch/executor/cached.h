#pragma once

#include <stitch/cache/key.h>
#include <stitch/graph/value.h>

#include <functional>
#include <string>
#include <vector>

namespace stitch {

struct CacheOptions {
  /// Stands in messages. A stored graph finds its key callback by it.
  std::string name;
  /// For `Session::invalidate`.
  std::vector<std::string> tags;
};

/// Pins `value`: each session computes it once, and keeps it until `key` returns something else or
/// `Session::invalidate` drops it, even if its variables and placeholders change.
///
/// Its derivatives, of any order, are pinned with it and belong to the same point, whenever they
/// are first asked for. For that the session keeps a copy of the variables and placeholders.
///
/// Each run that needs the value calls `key`, so sessions on several threads may call it at once.
/// An exception from it reaches the caller of the run. Without a key, only `invalidate` renews the
/// value. A run that feeds a node on the way to `value`, other than a variable or placeholder,
/// neither reads nor changes the cache.
///
/// The graph holds a copy of `key`. Values, Variables and the Graph in that copy do not keep the
/// graph alive; whatever it shares through a pointer does.
///
/// Throws GraphError if `value` needs an assignment, which a hit would skip.
[[nodiscard]] STITCH_API Value cached(const Operand& value, std::function<Key()> key = {},
                                      const CacheOptions& options = {});

}  // namespace stitch
