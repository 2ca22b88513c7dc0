#pragma once

#include <string>
#include <string_view>

namespace stitch::detail {

/// A 128-bit hash of `content`, as 32 hexadecimal digits. It is the same on every machine.
std::string digest(std::string_view content);

}  // namespace stitch::detail
