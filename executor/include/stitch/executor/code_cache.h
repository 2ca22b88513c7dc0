#pragma once

#include <stitch/graph/export.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>

// Machine code is kept for the whole process, and on disk for later ones. Its key is the loop, the
// CPU and the compiler, so an entry is never stale; a damaged one is compiled again.

namespace stitch {

struct CodeCacheOptions {
  /// Empty keeps nothing on disk. So does a folder that someone else owns or may write to.
  std::filesystem::path folder;
  /// Beyond this, the files used least recently are removed.
  std::size_t max_disk_bytes = std::size_t{256} << 20U;
};

/// At first the folder is $STITCH_CODE_CACHE, where "off" means none, or else stitch/code under
/// $XDG_CACHE_HOME or ~/.cache. A folder that cannot be written only costs time.
STITCH_API CodeCacheOptions code_cache_options();
STITCH_API void set_code_cache_options(const CodeCacheOptions& options);

/// Counts since the process began.
struct CodeCacheStatistics {
  std::uint64_t compiled = 0;
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::size_t kernels_in_memory = 0;
};

STITCH_API CodeCacheStatistics code_cache_statistics();

}  // namespace stitch
