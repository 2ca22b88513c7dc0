#pragma once

#include <fast_float/fast_float.h>

#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "support/tables/records.h"
#include "support/text/text.h"

namespace stitch::support {

/// Reads the rows that need no tolerance, faster than `split` and `parse_number` would, and with
/// the same result. Such a row is one whole line with a field for each column, and finite numbers
/// in C's spelling in those that are asked for.
class PlainRowReader : Splitter {
 public:
  struct Progress {
    std::size_t last_row_start = 0;
    std::size_t end = 0;  ///< Where the first row that was not read starts.
  };

  /// `columns` are the indices asked for, in a table of `width` columns.
  PlainRowReader(char separator, char decimal_mark, std::size_t width,
                 std::span<const std::size_t> columns)
      : Splitter(separator),
        decimal_mark_(decimal_mark),
        columns_(columns.begin(), columns.end()),
        fields_(width) {
    for (const std::size_t column : columns) fields_[column].is_wanted = true;
  }

  /// Appends rows to `table`, until one is not plain or the text ends.
  [[gnu::flatten]] Progress read(std::string_view text, std::span<std::vector<double>> table) {
    Progress progress;
    // With no number to fail on, an empty line would pass. Nor may a number take in a separator.
    if (columns_.empty() || decimal_mark_ == separator_) return progress;
    while (const char* next = read_row(text.data() + progress.end, text.data() + text.size())) {
      for (std::size_t i = 0; i < table.size(); ++i) table[i].push_back(fields_[columns_[i]].value);
      progress = {progress.end, static_cast<std::size_t>(next - text.data())};
    }
    return progress;
  }

 private:
  struct Field {
    bool is_wanted = false;
    double value = 0;
  };

  // These three return the end of what they read, or null if it is not plain.
  const char* read_number(const char* place, const char* end, double& value) const {
    const bool is_quoted = *place == '"';
    const fast_float::parse_options options(fast_float::general, decimal_mark_);
    const auto [stop, error] =
        fast_float::from_chars_advanced(is_quoted ? place + 1 : place, end, value, options);
    if (error != std::errc() || !std::isfinite(value)) return nullptr;
    if (!is_quoted) return stop;
    return stop != end && *stop == '"' ? stop + 1 : nullptr;
  }

  const char* skip_field(const char* place, const char* end) const {
    if (*place != '"') {
      while (place != end && !ends_field(*place)) ++place;
      return place;
    }
    for (++place; place != end && !is_line_end(*place); ++place) {
      if (*place == '"') return place + 1;
    }
    return nullptr;
  }

  const char* read_row(const char* place, const char* end) {
    place = skip_blanks(place, end);
    if (place == end || *place == '#') return nullptr;
    for (Field& field : fields_) {
      const char* const stop =
          field.is_wanted ? read_number(place, end, field.value) : skip_field(place, end);
      if (stop == nullptr) return nullptr;
      place = skip_blanks(stop, end);
      if (place == end || is_line_end(*place) != (&field == &fields_.back())) return nullptr;
      if (is_line_end(*place)) break;
      if (separator_ == ' ' ? place == stop : *place != separator_) return nullptr;
      if (separator_ != ' ') place = skip_blanks(place + 1, end);
      if (place == end) return nullptr;
    }
    if (*place == '\n') return place + 1;
    // At the end, the other half of a CRLF may follow.
    if (++place == end) return nullptr;
    return *place == '\n' ? place + 1 : place;
  }

  char decimal_mark_;
  std::vector<std::size_t> columns_;
  std::vector<Field> fields_;
};

}  // namespace stitch::support
