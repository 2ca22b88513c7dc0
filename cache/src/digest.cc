#include "cache/src/digest.h"

#include <fmt/format.h>
#include <stitch/cache/content_digest.h>
#include <xxhash.h>

namespace stitch::detail {

std::string digest(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace stitch::detail

std::string stitch::content_digest(std::span<const std::byte> bytes) {
  return detail::digest({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}
