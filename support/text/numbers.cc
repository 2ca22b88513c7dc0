#include "support/text/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <string>

#include "support/text/text.h"

namespace stitch::support {
namespace {

std::optional<double> parse_plain(std::string_view text, char decimal_mark) {
  double value = 0;
  const auto [stop, error] =
      fast_float::from_chars_advanced(text.begin(), text.end(), value,
                                      fast_float::parse_options(fast_float::general, decimal_mark));
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  return value;
}

// In lower-case ASCII, without a plus sign, and with any exponent after an 'e'.
std::string plain_spelling(std::string_view field) {
  std::string text = lower_case(trimmed(field));
  if (!std::ranges::all_of(text, is_ascii)) {
    text = replaced(text, "\u2212", "-");
    for (const char* space : {"\u00A0", "\u202F", "\u2009"}) text = replaced(text, space, " ");
  }
  std::ranges::replace(text, 'd', 'e');
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  return text;
}

// Removes the marks between groups of three digits, if `text` is surely so grouped.
void remove_grouping(std::string& text, NumberStyle style) {
  const std::size_t first_digit = text.starts_with('-') ? 1 : 0;
  const std::size_t first_mark = text.find_first_not_of("0123456789", first_digit);
  if (first_mark == first_digit || first_mark > first_digit + 3 || text[first_digit] == '0') return;
  const char mark = text[first_mark];
  const char other_decimal_mark = style.decimal_mark == '.' ? ',' : '.';
  if (mark != other_decimal_mark && mark != ' ' && mark != '\'') return;

  std::string digits = text.substr(0, first_mark);
  std::size_t at = first_mark;
  for (; at + 4 <= text.size() && text[at] == mark; at += 4) digits.append(text, at + 1, 3);
  if (!std::all_of(digits.begin() + first_digit, digits.end(), is_digit)) return;
  if (at < text.size() && text[at] != style.decimal_mark) return;
  const bool could_be_decimals = mark == other_decimal_mark && text.size() == first_mark + 4;
  if (could_be_decimals && !style.is_certain) return;
  text = digits + text.substr(at);
}

}  // namespace

std::optional<double> parse_number(std::string_view field, NumberStyle style) {
  if (const auto value = parse_plain(field, style.decimal_mark)) return value;
  std::string text = plain_spelling(field);
  if (text == "true" || text == "false") return text == "true" ? 1.0 : 0.0;
  remove_grouping(text, style);
  return parse_plain(text, style.decimal_mark);
}

bool is_number(std::string_view field) {
  return parse_number(field, {'.'}) || (!field.ends_with(',') && parse_number(field, {','}));
}

bool means_missing(std::string_view field) {
  constexpr std::array<std::string_view, 7> kWords = {"", "-", "na", "n/a", "none", "null", "<na>"};
  return std::ranges::count(kWords, lower_case(trimmed(field))) > 0 || is_spreadsheet_error(field);
}

bool is_spreadsheet_error(std::string_view field) {
  constexpr std::array<std::string_view, 7> kErrors = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                                       "#NUM!", "#NAME?",  "#NULL!"};
  return std::ranges::count(kErrors, trimmed(field)) > 0;
}

bool has_ambiguous_mark(std::string_view field) {
  const auto with_point = parse_number(field, {'.', true});
  const auto with_comma = parse_number(field, {',', true});
  return with_point && with_comma && field.find_first_of(".,") != std::string_view::npos;
}

}  // namespace stitch::support
