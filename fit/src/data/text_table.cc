#include "fit/src/data/text_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/data/columns.h"
#include "fit/src/data/plain_rows.h"
#include "fit/src/data/shares.h"
#include "fit/src/data/summary_rows.h"
#include "fit/src/data/text_layout.h"
#include "support/text/numbers.h"
#include "support/text/text.h"
#include "support/text/text_encoding.h"

namespace stitch::fit::detail {
namespace {

constexpr std::size_t kBytesPerRelease = std::size_t{1} << 20U;

std::string_view text_of(const FileBytes& file, std::string& storage) {
  const std::string_view text = support::decode_text(file.bytes(), storage);
  if (text.substr(0, 4096).find('\0') != std::string_view::npos) {
    file.fail("this is neither text nor a .npy file");
  }
  return text;
}

[[noreturn]] void refuse_oversized(const FileBytes& file, std::string_view text,
                                   const Record& record) {
  const std::size_t line = line_number(text, record.start);
  if (record.fields.size() > kMaxColumns) {
    file.fail(fmt::format("line {} has over {} columns; write each event on a line of its own",
                          line, kMaxColumns));
  }
  file.fail(fmt::format("line {} is longer than {} MiB; write each event on a line of its own",
                        line, kMaxRecordBytes >> 20U));
}

TextLayout layout_of(const FileBytes& file, std::string_view text,
                     std::span<const std::string> wanted, const TableOptions& options) {
  if (!options.names.empty()) wanted = {};
  TextLayout layout = find_layout(text, options.separator, wanted, options.names.size());
  if (layout.oversized) refuse_oversized(file, text, *layout.oversized);
  if (const auto& rivals = layout.rival_headers) {
    file.fail(fmt::format(
        "the comments on lines {} and {} could each be the header; remove the # of the right one, "
        "or name the columns (--names)",
        line_number(text, rivals->first), line_number(text, rivals->second)));
  }
  if (layout.names.empty()) file.fail("the file is empty");
  return layout;
}

// What the fields of some columns say about the decimal mark.
struct MarkEvidence {
  bool point = false;
  bool comma = false;
  bool ambiguous_comma = false;

  MarkEvidence(const std::vector<Record>& rows, std::span<const std::size_t> columns) {
    for (const Record& row : rows) {
      for (const std::size_t column : columns) {
        if (column < row.fields.size()) add(row.fields[column]);
      }
    }
  }

  void add(std::string_view field) {
    if (field.find_first_of(".,") == std::string_view::npos) return;
    if (has_ambiguous_mark(field)) {
      ambiguous_comma |= field.find(',') != std::string_view::npos;
      return;
    }
    point |= parse_number(field, {'.'}).has_value();
    comma |= parse_number(field, {','}).has_value();
  }
};

NumberStyle number_style(const TextLayout& layout, std::span<const std::size_t> columns,
                         const TableOptions& options) {
  if (options.decimal_mark != 0) return {options.decimal_mark, true};
  const MarkEvidence own(layout.sample, columns);
  if (own.point != own.comma) return {own.point ? '.' : ',', false};

  std::vector<std::size_t> all_columns(layout.names.size());
  std::iota(all_columns.begin(), all_columns.end(), 0);
  const MarkEvidence all(layout.sample, all_columns);
  if (all.point != all.comma) return {all.point ? '.' : ',', false};
  // Semicolons are the separator of places that write a decimal comma.
  const bool has_semicolons = layout.separator == ';' && layout.names.size() > 1;
  return {has_semicolons && own.ambiguous_comma && !all.point ? ',' : '.', false};
}

class BodyReader {
 public:
  BodyReader(const FileBytes& file, std::span<const std::string> wanted,
             const TableOptions& options)
      : file_(file),
        text_(text_of(file, storage_)),
        layout_(layout_of(file, text_, wanted, options)),
        names_(effective_names(file, layout_.names, options)),
        columns_(find_columns(file, names_, wanted)),
        style_(number_style(layout_, columns_, options)),
        drop_missing_(options.drop_missing),
        ranks_(options.communicator),
        bytes_(run_of_records(text_, layout_.separator, layout_.body_start, ranks_)) {}

  Table read() {
    table_.columns.resize(columns_.size());
    // A repeat of a header that consists of numbers would pass for a plain row.
    const auto has_number_as_name = [&](std::size_t i) { return is_number(layout_.names[i]); };
    if (std::ranges::none_of(columns_, has_number_as_name)) {
      plain_rows_.emplace(layout_.separator, style_.decimal_mark, names_.size(), columns_);
    }

    RecordReader reader(text_.substr(0, bytes_.end), layout_.separator, bytes_.first);
    std::size_t rows = 0;
    std::size_t last_row_start = 0;
    std::size_t released = bytes_.first;
    while (reader.read(record_)) {
      if (record_.is_oversized) refuse_oversized(file_, text_, record_);
      if (!is_row()) continue;
      read_row();
      last_row_start = record_.start;
      ++rows;
      rows += read_plain_rows(reader, last_row_start);
      if (reader.offset() - released < kBytesPerRelease) continue;
      file_.release(text_.substr(released, reader.offset() - released));
      released = reader.offset();
      reserve_rows(released - bytes_.first);
    }
    const Run run = run_of(rows, ranks_);
    if (run.total == 0) file_.fail("there are no rows below the header");
    if (rows > 0 && run.end == run.total) refuse_summary(last_row_start);
    return std::move(table_);
  }

 private:
  // A column that grew late would be in memory twice. Room that is never used costs no memory.
  void reserve_rows(std::size_t bytes_read) {
    const double scale = static_cast<double>(bytes_.size()) / static_cast<double>(bytes_read);
    for (std::vector<double>& column : table_.columns) {
      const auto expected = static_cast<std::size_t>(scale * static_cast<double>(column.size()));
      if (expected > column.capacity()) reserve_column(column, expected + expected / 2);
    }
  }

  // Returns how many there were, of those up to the next release.
  std::size_t read_plain_rows(RecordReader& reader, std::size_t& last_row_start) {
    if (!plain_rows_) return 0;
    const std::string_view text = reader.text().substr(0, reader.offset() + kBytesPerRelease);
    const PlainRowReader::Progress done = plain_rows_->read(text, reader.offset(), table_.columns);
    reader.skip_to(done.end);
    if (done.rows > 0) last_row_start = done.last_row_start;
    return done.rows;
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
    if (record_.filled_width() == 0) return names_.size() == 1 && text_[record_.start] == '"';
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

  void read_row() {
    if (!has_right_width()) {
      fail(fmt::format(": the table has {} columns, but this row has {}, starting with {}",
                       layout_.least_width, record_.fields.size(), excerpt(record_.fields[0])));
    }
    bool is_complete = true;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const std::string_view field =
          columns_[i] < record_.fields.size() ? record_.fields[columns_[i]] : "";
      const std::optional<double> value = parse_number(field, style_);
      if (!value || !std::isfinite(*value)) {
        refuse_unless_dropped(columns_[i], field, value.has_value() || means_missing(field));
        is_complete = false;
      }
      table_.columns[i].push_back(value.value_or(0));
    }
    if (is_complete) return;
    for (std::vector<double>& column : table_.columns) column.pop_back();
    ++table_.rows_dropped;
  }

  void refuse_unless_dropped(std::size_t column, std::string_view field, bool is_missing) const {
    if (is_missing && drop_missing_) return;
    const std::string place = ", " + describe_column(names_, column) + ": ";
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

  void refuse_summary(std::size_t last_row_start) {
    const std::optional<SummaryLabel> label = find_summary(text_, layout_, last_row_start);
    if (!label) return;
    record_.start = label->row_start;
    fail(fmt::format(": {} seems to sum up the rows above; remove the line, or start it with #",
                     excerpt(label->text)));
  }

  [[noreturn]] void fail(std::string_view rest) const {
    file_.fail(fmt::format("line {}{}", line_number(text_, record_.start), rest));
  }

  const FileBytes& file_;
  std::string storage_;
  std::string_view text_;
  TextLayout layout_;
  std::vector<std::string> names_;
  std::vector<std::size_t> columns_;
  NumberStyle style_;
  bool drop_missing_;
  Communicator ranks_;
  Run bytes_;  // Of this rank's rows.
  Record record_;
  Table table_;
  std::optional<PlainRowReader> plain_rows_;
};

}  // namespace

std::vector<std::string> text_column_names(const FileBytes& file, const TableOptions& options) {
  std::string storage;
  return effective_names(file, layout_of(file, text_of(file, storage), {}, options).names, options);
}

Table read_text_table(const FileBytes& file, std::span<const std::string> wanted,
                      const TableOptions& options) {
  return BodyReader(file, wanted, options).read();
}

}  // namespace stitch::fit::detail
