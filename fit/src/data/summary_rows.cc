#include "fit/src/data/summary_rows.h"

#include <algorithm>
#include <array>

#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

constexpr int kLastLines = 8;

bool is_label(std::string_view field) {
  constexpr std::array<std::string_view, 6> kLabels = {"total", "totals", "grand total",
                                                       "sum",   "mean",   "average"};
  std::string word = lower_case(trimmed(field));
  if (word.ends_with(':')) word.pop_back();
  return std::ranges::count(kLabels, word) > 0;
}

// Of the line with text that precedes the one at `start`, which is not the text's first.
std::size_t previous_start(std::string_view text, std::size_t start) {
  const std::size_t last = text.find_last_not_of("\r\n", start - 1);
  const std::size_t end = last == std::string_view::npos ? last : text.find_last_of("\r\n", last);
  return end == std::string_view::npos ? 0 : end + 1;
}

}  // namespace

std::optional<SummaryLabel> find_summary(std::string_view text, const TextLayout& layout,
                                         std::size_t last_row_start) {
  if (layout.sample.empty()) return {};
  // The first row sums up nothing.
  const std::size_t first_row_start = layout.sample.front().start;
  std::size_t start = last_row_start;
  for (int lines = 1; lines < kLastLines && start > first_row_start; ++lines) {
    start = previous_start(text, start);
  }
  // Earlier labels may be subtotals, so only one in the first row excuses the last.
  const auto is_category = [&](const Record& labelled, std::size_t column) {
    const std::size_t latest = labelled.start == last_row_start ? 0 : start;
    return std::ranges::any_of(layout.sample, [&](const Record& row) {
      return row.start <= std::max(latest, first_row_start) && column < row.fields.size() &&
             is_label(row.fields[column]);
    });
  };
  RecordReader reader(text, layout.separator, start);
  for (Record row; reader.offset() <= last_row_start && reader.read(row);) {
    // A repeat of the header may name a column "mean".
    if (row.starts_with_hash || names_in(row, layout.separator) == layout.names) continue;
    for (std::size_t column = 0; column < row.fields.size(); ++column) {
      if (row.start > first_row_start && is_label(row.fields[column]) &&
          !is_category(row, column)) {
        return SummaryLabel{row.start, row.fields[column]};
      }
    }
  }
  return {};
}

}  // namespace stitch::fit::detail
