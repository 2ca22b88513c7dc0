#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stitch::support {

inline void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned tail = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xFF80U >> tail) | (code >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

inline std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t i) -> std::uint32_t {
    if (i + 1 >= bytes.size()) return 0xFFFD;
    const std::uint32_t first = static_cast<std::uint8_t>(bytes[i]);
    const std::uint32_t second = static_cast<std::uint8_t>(bytes[i + 1]);
    return big_endian ? (first << 8U) | second : (second << 8U) | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    std::uint32_t code = unit(i);
    if ((code & 0xFC00U) == 0xD800U && (unit(i + 2) & 0xFC00U) == 0xDC00U) {
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(i + 2) & 0x3FFU);
      i += 2;
    }
    append_utf8(text, code);
  }
  return text;
}

// ASCII text in UTF-16 has a zero in every other byte.
inline bool has_zeros_from(std::string_view bytes, std::size_t first) {
  if (bytes.size() < 4) return false;
  return bytes[first] == 0 && bytes[first + 2] == 0 && bytes[1 - first] != 0 &&
         bytes[3 - first] != 0;
}

/// The text in `bytes`, without a byte-order mark. UTF-16 is converted into `storage`.
inline std::string_view decode_text(std::string_view bytes, std::string& storage) {
  const bool little_endian = bytes.starts_with("\xFF\xFE") || has_zeros_from(bytes, 1);
  const bool big_endian = bytes.starts_with("\xFE\xFF") || has_zeros_from(bytes, 0);
  std::string_view text = bytes;
  if (little_endian || big_endian) text = storage = from_utf16(bytes, big_endian);
  while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  // The end-of-file mark of DOS.
  if (text.ends_with('\x1A')) text.remove_suffix(1);
  return text;
}

}  // namespace stitch::support
