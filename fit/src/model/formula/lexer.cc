#include "fit/src/model/formula/lexer.h"

#include <fmt/core.h>
#include <stitch/fit/formula.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

using support::is_ascii;
using support::is_digit;

bool starts_character(char c) { return !support::continues_character(c); }

bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '@' || !is_ascii(c);
}

std::size_t name_length(std::string_view text) {
  std::size_t length = 1;
  while (length < text.size()) {
    const std::string_view rest = text.substr(length);
    if (starts_name(rest[0]) || is_digit(rest[0]) || rest[0] == '.') {
      ++length;
    } else if (rest.size() > 2 && rest.starts_with("::") && starts_name(rest[2])) {
      length += 2;
    } else if (rest[0] == '[') {
      const std::size_t closing = rest.find_first_not_of("0123456789", 1);
      if (closing == 1 || closing == std::string_view::npos || rest[closing] != ']') break;
      length += closing + 1;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

Token Lexer::next() {
  offset_ = std::min(text_.find_first_not_of(" \t\r\n", offset_), text_.size());
  const std::string_view rest = text_.substr(offset_);
  if (rest.empty()) return take(Token::Kind::kEnd, 0);
  if (is_digit(rest[0]) || rest[0] == '.') return number();
  if (starts_name(rest[0])) return take(Token::Kind::kName, name_length(rest));
  if (rest[0] == '`') return quoted_name();
  for (const std::string_view pair : {"**", "<=", ">=", "==", "!=", "&&", "||"}) {
    if (rest.starts_with(pair)) return take(Token::Kind::kSymbol, 2);
  }
  return take(Token::Kind::kSymbol, 1);
}

bool Lexer::accept(std::string_view symbol) {
  const std::size_t before = offset_;
  if (next().is(symbol)) return true;
  offset_ = before;
  return false;
}

Token Lexer::take(Token::Kind kind, std::size_t length) {
  const Token token{.kind = kind, .text = text_.substr(offset_, length), .offset = offset_};
  offset_ += length;
  return token;
}

Token Lexer::number() {
  double value = 0;
  const char* start = text_.data() + offset_;
  const auto [end, error] = std::from_chars(start, text_.data() + text_.size(), value);
  if (error == std::errc::result_out_of_range) fail(offset_, "the number is out of range");
  if (error != std::errc()) fail(offset_, "a digit must stand beside the point");
  Token token = take(Token::Kind::kNumber, end - start);
  token.number = value;
  return token;
}

Token Lexer::quoted_name() {
  const std::size_t closing = text_.find('`', offset_ + 1);
  if (closing == std::string_view::npos) fail(offset_, "this backquote is never closed");
  Token token = take(Token::Kind::kName, closing + 1 - offset_);
  token.text = token.text.substr(1, token.text.size() - 2);
  return token;
}

void Lexer::fail(std::size_t offset, std::string_view message) const {
  constexpr std::size_t kContext = 45;
  std::size_t start = offset - std::min(offset, kContext);
  std::size_t end = std::min(text_.size(), offset + kContext);
  while (start > 0 && !starts_character(text_[start])) --start;
  while (end < text_.size() && !starts_character(text_[end])) ++end;

  std::string shown = support::as_utf8(text_.substr(start, end - start));
  std::ranges::replace_if(shown, [](char c) { return is_ascii(c) && c < ' '; }, ' ');
  const auto characters = [&](std::size_t from) {
    return std::ranges::count_if(text_.substr(from, offset - from), starts_character);
  };
  const std::string_view lead = start > 0 ? "  ..." : "  ";
  throw FormulaError(fmt::format(
      "at character {} of the formula, {}\n{}{}{}\n{}^", characters(0) + 1, message, lead, shown,
      end < text_.size() ? "..." : "", std::string(lead.size() + characters(start), ' ')));
}

}  // namespace stitch::fit::detail
