#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "support/tables/records.h"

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
                 std::span<const std::size_t> columns);

  /// Appends rows to `table`, until one is not plain or the text ends.
  Progress read(std::string_view text, std::span<std::vector<double>> table);

 private:
  struct Field {
    bool is_wanted = false;
    double value = 0;
  };

  // These return the end of what they read, or null if it is not plain.
  const char* read_row(const char* place, const char* end);
  const char* read_number(const char* place, const char* end, double& value) const;
  const char* skip_field(const char* place, const char* end) const;

  char decimal_mark_;
  std::vector<std::size_t> columns_;
  std::vector<Field> fields_;
};

}  // namespace stitch::support
