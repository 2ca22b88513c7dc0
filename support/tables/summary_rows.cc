#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/tables/text_layout.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

constexpr int kLastLines = 8;

bool is_label(std::string_view field) {
  constexpr std::array<std::string_view, 6> kLabels = {"total", "totals", "grand total",
                                                       "sum",   "mean",   "average"};
  // With the bytes of a no-break space, in UTF-8 or in Windows-1252.
  constexpr std::string_view kPadding = " \t:\xC2\xA0";
  field.remove_prefix(std::min(field.find_first_not_of(kPadding), field.size()));
  const std::string word = lower_case(field.substr(0, field.find_last_not_of(kPadding) + 1));
  return std::ranges::count(kLabels, word) > 0;
}

// Of the line with text that precedes the one at `start`, which is not the text's first.
std::size_t previous_start(std::string_view text, std::size_t start) {
  const std::size_t last = text.find_last_not_of("\r\n", start - 1);
  const std::size_t end = last == std::string_view::npos ? last : text.find_last_of("\r\n", last);
  return end == std::string_view::npos ? 0 : end + 1;
}

// Where the last lines start, going back no further than the first row.
std::size_t start_of_last_lines(FileBytes& file, std::size_t first_row, std::size_t last_row) {
  for (std::size_t reach = 4096;; reach *= 2) {
    const std::size_t from = std::max(first_row, last_row - std::min(reach, last_row));
    const std::string_view text = file.view(from, last_row - from);
    std::size_t start = text.size();
    for (int lines = 1; lines < kLastLines && start > 0; ++lines)
      start = previous_start(text, start);
    if (start > 0 || from == first_row) return from + start;
  }
}

}  // namespace

void refuse_summary(FileBytes& file, const TextLayout& layout, std::size_t last_row_start) {
  // The first row sums up nothing.
  if (layout.sample.empty() || last_row_start <= layout.sample.front().start) return;
  const std::size_t first_row_start = layout.sample.front().start;
  const std::size_t start = start_of_last_lines(file, first_row_start, last_row_start);
  // Earlier labels may be subtotals, so only one in the first row excuses the last.
  const auto is_category = [&](const Record& labelled, std::size_t column) {
    const std::size_t latest = labelled.start == last_row_start ? 0 : start;
    return std::ranges::any_of(layout.sample, [&](const Record& row) {
      return row.start <= std::max(latest, first_row_start) && column < row.fields.size() &&
             is_label(row.fields[column]);
    });
  };
  RecordReader reader(file, layout.separator, start);
  for (Record row; reader.offset() <= last_row_start && reader.read(row);) {
    // A repeat of the header may name a column "mean".
    if (row.starts_with_hash || names_in(row, layout.separator) == layout.names) continue;
    for (std::size_t column = 0; column < row.fields.size(); ++column) {
      if (row.start > first_row_start && is_label(row.fields[column]) &&
          !is_category(row, column)) {
        file.fail_at(
            row.start,
            fmt::format(": {} seems to sum up the rows above; remove the line, or start it with #",
                        excerpt(row.fields[column])));
      }
    }
  }
}

}  // namespace stitch::support
