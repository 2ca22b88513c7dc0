#include "support/text/text.h"

#include <algorithm>

namespace stitch::support {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00A0";

std::string on_one_line(std::string_view text) {
  std::string shown = as_utf8(text);
  std::ranges::replace_if(shown, [](char c) { return is_ascii(c) && c < ' '; }, ' ');
  return shown;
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

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string excerpt(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 40);
  while (length > 0 && length < text.size() && continues_character(text[length])) --length;
  return "'" + on_one_line(text.substr(0, length)) + (length < text.size() ? "...'" : "'");
}

std::string xml_text(std::string_view text) {
  std::string xml = replaced(on_one_line(text), "&", "&#38;");
  xml = replaced(replaced(xml, "<", "&#60;"), ">", "&#62;");
  return replaced(replaced(xml, "\uFFFE", " "), "\uFFFF", " ");
}

}  // namespace stitch::support
