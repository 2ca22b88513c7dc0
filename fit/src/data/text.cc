#include "fit/src/data/text.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace stitch::fit::detail {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_continuation(char c) { return (static_cast<std::uint8_t>(c) & 0xC0U) == 0x80U; }

bool is_utf8(std::string_view text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto ones = static_cast<std::size_t>(std::countl_one(static_cast<std::uint8_t>(text[i])));
    const std::size_t length = std::max<std::size_t>(ones, 1);
    if (ones == 1 || ones > 4 || i + length > text.size()) return false;
    if (!std::ranges::all_of(text.substr(i + 1, length - 1), is_continuation)) return false;
    i += length;
  }
  return true;
}

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned tail = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xFF80U >> tail) | (code >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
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
bool has_zeros_from(std::string_view bytes, std::size_t first) {
  if (bytes.size() < 4) return false;
  return bytes[first] == 0 && bytes[first + 2] == 0 && bytes[1 - first] != 0 &&
         bytes[3 - first] != 0;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_blank(text.front()) ? 1 : kNoBreakSpace.size());
  }
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_blank(text.back()) ? 1 : kNoBreakSpace.size());
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string as_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  std::string converted;
  for (const char c : text) append_utf8(converted, static_cast<std::uint8_t>(c));
  return converted;
}

std::string excerpt(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 40);
  while (length > 0 && length < text.size() && is_continuation(text[length])) --length;
  std::string shown = as_utf8(text.substr(0, length));
  std::ranges::replace_if(shown, [](char c) { return static_cast<std::uint8_t>(c) < ' '; }, ' ');
  return "'" + shown + (length < text.size() ? "...'" : "'");
}

std::size_t line_number(std::string_view text, std::size_t offset) {
  std::size_t line = 1;
  for (std::size_t i = 0; i < offset; ++i) {
    if (text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'))) ++line;
  }
  return line;
}

std::string_view decode_text(std::string_view bytes, std::string& storage) {
  const bool little_endian = bytes.starts_with("\xFF\xFE") || has_zeros_from(bytes, 1);
  const bool big_endian = bytes.starts_with("\xFE\xFF") || has_zeros_from(bytes, 0);
  std::string_view text = bytes;
  if (little_endian || big_endian) text = storage = from_utf16(bytes, big_endian);
  while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  // The end-of-file mark of DOS.
  if (text.ends_with('\x1A')) text.remove_suffix(1);
  return text;
}

}  // namespace stitch::fit::detail
