#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/tables/columns.h"
#include "support/tables/plain_rows.h"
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

// A spreadsheet's closing sums have numbers in the right places, yet are no events. Throws
// FileError for a word such as "Total" in one of the last rows, unless earlier rows use such words.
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

class TextReader : public TableReader {
 public:
  TextReader(FileBytes& file, const TableSettings& settings, std::span<const std::string> wanted)
      : TableReader(file, settings) {
    file.decode();
    if (file.view(0, 4096).find('\0') != std::string_view::npos) {
      file.fail(
          "this is neither text nor a .npy file; if it is UTF-16 or UTF-32 without a byte-order "
          "mark, save it as UTF-8");
    }
    layout_ = find_layout(file, settings, wanted);
    set_names(layout_.names);
  }

  // A quoted field may hold a line end, so the start of a line is only a guess at that of a record.
  Extent find_part(Part part, std::optional<std::size_t> first) override {
    const Extent bytes = part.of(file_.size() - layout_.body_start);
    if (!first) first = next_line(layout_.body_start + bytes.first);
    const std::size_t limit = next_line(layout_.body_start + bytes.end);
    if (limit == file_.size() || !has_quote({*first, limit}))
      return {*first, std::max(*first, limit)};
    RecordReader reader(file_, layout_.separator, *first);
    while (reader.offset() < limit) reader.read(record_);
    return {*first, reader.offset()};
  }

  TableColumns read(const std::vector<std::size_t>& columns, Extent bytes) override {
    style_ = settings_.decimal_mark != 0 ? NumberStyle{settings_.decimal_mark, true}
                                         : find_number_style(layout_, columns);
    TableColumns table{std::vector<std::vector<double>>(columns.size())};
    PlainRowReader plain_rows(layout_.separator, style_.decimal_mark, names_.size(), columns);
    // A repeat of a header that consists of numbers would pass for a plain row.
    const bool has_number_as_name =
        std::ranges::any_of(columns, [&](std::size_t i) { return is_number(layout_.names[i]); });

    RecordReader reader(file_, layout_.separator, bytes.first);
    std::optional<std::size_t> last_row_start;
    for (std::size_t reserved_at = bytes.first; next_row(reader, bytes.end);) {
      read_row(columns, table);
      last_row_start = record_.start;
      if (!has_number_as_name) {
        const auto done =
            plain_rows.read(reader.piece().substr(0, bytes.end - reader.offset()), table.values);
        if (done.end > 0) last_row_start = reader.offset() + done.last_row_start;
        reader.skip(done.end);
      }
      if (reader.offset() - reserved_at < kPieceBytes) continue;
      reserved_at = reader.offset();
      reserve_rows(table, static_cast<double>(bytes.size()) /
                              static_cast<double>(reserved_at - bytes.first));
    }
    if (!last_row_start && !has_row_from(layout_.body_start))
      file_.fail("there are no rows below the header");
    if (last_row_start && !has_row_from(bytes.end)) refuse_summary(file_, layout_, *last_row_start);
    return table;
  }

 private:
  // The start of a line, at or after `offset`.
  std::size_t next_line(std::size_t offset) {
    if (offset == layout_.body_start || offset == file_.size()) return offset;
    RecordReader reader(file_, layout_.separator, offset - 1);
    reader.read(record_);
    return reader.offset();
  }

  [[nodiscard]] bool has_quote(Extent bytes) const {
    for (std::size_t start = bytes.first; start < bytes.end; start += kPieceBytes) {
      const std::string_view piece = file_.view(start, std::min(kPieceBytes, bytes.end - start));
      if (piece.find('"') != std::string_view::npos) return true;
    }
    return false;
  }

  // Passes over what is no row. Returns false if none starts before `end`.
  bool next_row(RecordReader& reader, std::size_t end) {
    while (reader.offset() < end && reader.read(record_)) {
      if (record_.is_oversized) refuse_oversized(file_, record_);
      if (is_row()) return true;
    }
    return false;
  }

  bool has_row_from(std::size_t offset) {
    RecordReader reader(file_, layout_.separator, offset);
    return next_row(reader, file_.size());
  }

  // A column that grew late would be in memory twice. Room that is never used costs no memory.
  static void reserve_rows(TableColumns& table, double growth) {
    for (std::vector<double>& column : table.values) {
      const auto expected = static_cast<std::size_t>(growth * static_cast<double>(column.size()));
      if (expected > column.capacity()) reserve_column(column, expected + expected / 2);
    }
  }

  [[nodiscard]] bool has_right_width() const {
    const std::size_t width = record_.fields.size();
    return width == names_.size() ||
           (width >= layout_.least_width && record_.filled_width() <= names_.size());
  }

  [[nodiscard]] bool is_row() const {
    if (record_.starts_with_hash) return !is_comment();
    const std::string_view first = record_.fields[0];
    if (!first.empty() && is_digit(first[0])) return true;
    // In a table of one column, pandas writes a missing value as a pair of quotes.
    if (record_.filled_width() == 0) return names_.size() == 1 && record_.text.starts_with('"');
    return !repeats_header();
  }

  // As in files that were joined end to end.
  [[nodiscard]] bool repeats_header() const {
    return trimmed(record_.fields[0]) == layout_.names[0] &&
           names_in(record_, layout_.separator) == layout_.names;
  }

  [[nodiscard]] bool reorders_header() const {
    std::vector<std::string> names = names_in(record_, layout_.separator);
    if (names.size() != layout_.names.size() || names == layout_.names) return false;
    std::vector<std::string> header = layout_.names;
    std::ranges::sort(names);
    std::ranges::sort(header);
    return names == header;
  }

  [[nodiscard]] bool is_comment() const {
    const std::string_view first = record_.fields[0];
    if (is_spreadsheet_error(first)) return false;
    if (reorders_header()) fail(": this header has the columns in another order; split the file");
    if (first.size() == 1 || is_blank(first[1]) || !has_right_width()) return true;
    const auto starts_with_text = [](const Record& row) { return !is_number(row.fields[0]); };
    if (std::ranges::none_of(layout_.sample, starts_with_text)) return true;
    if (names_in(record_, layout_.separator) == layout_.names) return true;
    fail(fmt::format(
        ": {} could start a comment or a row; put a blank after the # or quotes around the field",
        excerpt(first)));
  }

  // In Shift-JIS, GBK and Big5 the second byte of a character can be that of '|'.
  template <class Fields>
  void refuse_split_character(const Fields& fields) const {
    for (const std::string_view field : fields) {
      if (!is_utf8(field) && static_cast<unsigned char>(field.back()) >= 0x80) {
        fail(fmt::format(": {} {}", excerpt(field), kNotUtf8));
      }
    }
  }

  void read_row(const std::vector<std::size_t>& columns, TableColumns& table) const {
    if (layout_.separator == '|' && record_.fields.size() != names_.size()) {
      refuse_split_character(names_);
      refuse_split_character(record_.fields);
    }
    if (!has_right_width()) {
      fail(fmt::format(": the table has {} columns, but this row has {}, starting with {}",
                       layout_.least_width, record_.fields.size(), excerpt(record_.fields[0])));
    }
    bool is_complete = true;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string_view field =
          columns[i] < record_.fields.size() ? record_.fields[columns[i]] : "";
      const std::optional<double> value = parse_number(field, style_);
      if (!value || !std::isfinite(*value)) {
        refuse_unless_dropped(columns[i], field, value.has_value() || means_missing(field));
        is_complete = false;
      }
      table.values[i].push_back(value.value_or(0));
    }
    if (is_complete) return;
    for (std::vector<double>& column : table.values) column.pop_back();
    ++table.rows_dropped;
  }

  void refuse_unless_dropped(std::size_t column, std::string_view field, bool is_missing) const {
    if (is_missing && settings_.drop_missing) return;
    const std::string place = ", " + describe_column(names_, column) + ": ";
    if (!is_utf8(field)) fail(fmt::format("{}{} {}", place, excerpt(field), kNotUtf8));
    if (trimmed(field).empty())
      fail(fmt::format("{}the value is missing{}", place, kMissingAdvice));
    if (is_missing) {
      fail(fmt::format("{}{} is not a finite number{}", place, excerpt(field), kMissingAdvice));
    }
    if (is_number(field)) {
      fail(fmt::format(
          "{}{} is unclear, as the decimal mark seems to be '{}'; say which it is (--decimal-mark)",
          place, excerpt(field), style_.decimal_mark));
    }
    fail(fmt::format("{}{} is not a number; correct it, or start the line with # to skip it", place,
                     excerpt(field)));
  }

  [[noreturn]] void fail(const std::string& rest) const { file_.fail_at(record_.start, rest); }

  TextLayout layout_;
  NumberStyle style_;
  Record record_;
};

}  // namespace

std::unique_ptr<TableReader> open_text_table(FileBytes& file, const TableSettings& settings,
                                             std::span<const std::string> wanted) {
  return std::make_unique<TextReader>(file, settings, wanted);
}

}  // namespace stitch::support
