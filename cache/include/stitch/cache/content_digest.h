#pragma once

#include <stitch/graph/export.h>

#include <cstddef>
#include <span>
#include <string>

namespace stitch {

/// A 128-bit hash of `bytes`, as 32 hexadecimal digits. A Key copies its parts, so this can stand
/// in it for a large array. It tells accidental changes apart, not those made to collide.
[[nodiscard]] STITCH_API std::string content_digest(std::span<const std::byte> bytes);

}  // namespace stitch
