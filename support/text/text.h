#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stitch::fit::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// Without blanks and no-break spaces at either end.
std::string_view trimmed(std::string_view text);
/// With ASCII letters in lower case.
std::string lower_case(std::string_view text);
/// `text` if it is UTF-8, else its reading as Latin-1.
std::string as_utf8(std::string_view text);
/// The start of a user's text in quotes, fit to stand in a message.
std::string excerpt(std::string_view text);
/// Counts from 1. Lines end in LF, CRLF or CR.
std::size_t line_number(std::string_view text, std::size_t offset);

}  // namespace stitch::fit::detail
