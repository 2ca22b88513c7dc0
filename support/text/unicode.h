#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace stitch::support {

/// The bytes of the character that starts `text`, which is not empty, or 0 if that is no UTF-8.
inline std::size_t character_size(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) return 0;
  unsigned code = lead & (0x7FU >> size);
  for (const unsigned char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3FU);
  }
  if (size == 4) return code >= 0x10000 && code <= 0x10FFFF ? size : 0;
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return size == 2 || (code >= 0x800 && !is_surrogate) ? size : 0;
}

/// A user's text as the content of an XML element. Bytes that are no UTF-8 are read as Latin-1, and
/// characters that XML forbids become spaces.
inline std::string xml_text(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    const std::string_view character = text.substr(0, std::max<std::size_t>(size, 1));
    const auto lead = static_cast<unsigned char>(text[0]);
    if (size == 0) {
      result += {static_cast<char>(0xC0U | lead >> 6U), static_cast<char>(lead & 0xBFU)};
    } else if (lead == '<' || lead == '>' || lead == '&') {
      result += "&#" + std::to_string(lead) + ";";
    } else if (lead < ' ' || character == "\uFFFE" || character == "\uFFFF") {
      result += ' ';
    } else {
      result += character;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

}  // namespace stitch::support
