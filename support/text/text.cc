#include "support/text/text.h"

#include <algorithm>
#include <cstdint>

#include "support/text/text_encoding.h"
#include "support/text/unicode.h"

namespace stitch::fit::detail {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_continuation(char c) { return (static_cast<std::uint8_t>(c) & 0xC0U) == 0x80U; }

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t size = support::character_size(text);
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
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
  for (const char c : text) support::append_utf8(converted, static_cast<std::uint8_t>(c));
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

}  // namespace stitch::fit::detail
