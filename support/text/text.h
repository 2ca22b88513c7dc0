#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stitch::support {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }
constexpr bool is_ascii(char c) { return (c & 0x80) == 0; }
/// Whether it is a later byte of a character in UTF-8.
constexpr bool continues_character(char c) { return (c & 0xC0) == 0x80; }

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// The number of bytes at the start of `text` that are valid UTF-8.
std::size_t utf8_length(std::string_view text);
inline bool is_utf8(std::string_view text) { return utf8_length(text) == text.size(); }
/// Makes any bytes fit to be shown: each that is not valid UTF-8 is spelt out, as in \xb5.
std::string as_utf8(std::string_view text);
/// Converts from the encoding of that name to UTF-8. A code unit that is not valid there, which has
/// `unit_size` bytes, becomes U+FFFD. Throws FileError if the C library lacks the gconv module,
/// which only UTF-8 and ASCII can do without.
std::string decoded(std::string_view bytes, const char* encoding, std::size_t unit_size);

/// Without blanks and no-break spaces at either end.
std::string_view trimmed(std::string_view text);
/// With ASCII letters in lower case.
std::string lower_case(std::string_view text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
/// The start of a user's text in quotes, fit to stand in a message.
std::string excerpt(std::string_view text);
/// A user's text as the content of an XML element. Characters that XML forbids become spaces.
std::string xml_text(std::string_view text);

}  // namespace stitch::support
