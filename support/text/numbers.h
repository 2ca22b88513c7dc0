#pragma once

#include <optional>
#include <string_view>

namespace stitch::support {

struct NumberStyle {
  char decimal_mark = '.';
  /// Whether the other of '.' and ',' is known to part thousands, even in "1,234".
  bool is_certain = false;
};

/// Reads a whole field as people write numbers: with a sign, an exponent after E or D, and groups
/// of thousands. True and false are 1 and 0. The result may be NaN or infinite.
std::optional<double> parse_number(std::string_view field, NumberStyle style);

/// Whether it is a number with one decimal mark or the other.
bool is_number(std::string_view field);

/// Whether it is one of the ways to say that there is no value, such as "" or "N/A".
bool means_missing(std::string_view field);

/// Whether it is what a spreadsheet shows for a failed formula, such as "#DIV/0!".
bool is_spreadsheet_error(std::string_view field);

/// Whether the mark in it could as well part thousands as start the decimals, as in "1,234".
bool has_ambiguous_mark(std::string_view field);

}  // namespace stitch::support
