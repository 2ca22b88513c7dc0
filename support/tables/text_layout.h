#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "support/tables/records.h"
#include "support/tables/table_reader.h"
#include "support/text/numbers.h"

namespace stitch::support {

/// How a table lies in a text, as its first lines show.
struct TextLayout {
  char separator = ',';
  /// One per column; all are empty if there is no header.
  std::vector<std::string> names;
  /// The fields that every row must have. The header may end in empty ones, which rows may lack.
  std::size_t least_width = 0;
  /// Where the rows start, below any title and header.
  std::size_t body_start = 0;
  /// The first rows, without empty ones and comments.
  std::vector<Record> sample;
};

/// Tries each usual separator unless one is given, and takes the reading that makes most sense.
/// A line that holds the `wanted` names is preferred as the header.
/// So is a reading with a column for each name of the settings.
TextLayout find_layout(FileBytes& file, const TableSettings& settings,
                       std::span<const std::string> wanted);

/// How the numbers are written, as these columns show, or else the others.
NumberStyle find_number_style(const TextLayout& layout, std::span<const std::size_t> columns);

/// The fields of `record`, read as the names of columns.
std::vector<std::string> names_in(const Record& record, char separator);

}  // namespace stitch::support
