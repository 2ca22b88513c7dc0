#include "support/tables/text_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>

#include "support/tables/columns.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

constexpr std::size_t kSampleRows = 200;
constexpr std::size_t kLeastSampleRows = 8;
constexpr std::size_t kSampleBytes = std::size_t{1} << 20U;

// Windows-1252 parts thousands with the byte 0xA0. Such a cell is refused if it is read, but the
// layout must see a number in it, or else its row could pass for the header.
std::string with_plain_spaces(std::string_view field) {
  return is_utf8(field) ? std::string(field) : replaced(field, "\xA0", " ");
}

struct Line {
  Record record;
  std::vector<bool> is_number;
  std::size_t number_count = 0;

  [[nodiscard]] bool is_comment() const { return record.starts_with_hash; }
  [[nodiscard]] std::size_t width() const { return record.fields.size(); }
  [[nodiscard]] bool has_number_at(std::size_t i) const { return i < width() && is_number[i]; }
};

std::vector<Line> first_lines(FileBytes& file, char separator) {
  std::vector<Line> lines;
  RecordReader reader(file, separator);
  std::size_t rows = 0;
  for (Record record; rows < kSampleRows && reader.read(record);) {
    if (record.filled_width() == 0 && !record.is_oversized) continue;
    if (rows >= kLeastSampleRows && record.start > kSampleBytes) break;
    // Of a very long run of comments, only the last could be a header.
    const bool is_far = lines.size() > 2 * kSampleRows || record.start > kSampleBytes;
    if (is_far && record.starts_with_hash && !lines.empty() && lines.back().is_comment()) {
      lines.pop_back();
    }
    Line& line = lines.emplace_back(Line{.record = record.kept()});
    for (const std::string_view field : record.fields) {
      line.is_number.push_back(!line.is_comment() && is_number(with_plain_spaces(field)));
    }
    line.number_count = std::count(line.is_number.begin(), line.is_number.end(), true);
    if (!line.is_comment()) ++rows;
  }
  return lines;
}

// A row of the most common width, with as many numbers as any. Null if there are only comments.
const Line* typical_row(const std::vector<Line>& lines) {
  std::map<std::size_t, std::size_t> numeric_rows_of_width;
  for (const Line& line : lines) numeric_rows_of_width[line.width()] += line.number_count > 0;
  const auto rank = [&](const Line& line) {
    return std::pair(numeric_rows_of_width[line.width()], line.number_count);
  };
  const Line* typical = nullptr;
  for (const Line& line : lines) {
    if (!line.is_comment() && (typical == nullptr || rank(line) >= rank(*typical))) typical = &line;
  }
  return typical;
}

bool is_like(const Line& line, const Line& typical) {
  if (typical.number_count == 0) return false;
  for (std::size_t i = 0; i < typical.width(); ++i) {
    if (typical.is_number[i] && !line.has_number_at(i)) return false;
  }
  return line.record.filled_width() <= typical.width();
}

std::size_t named_width(const std::vector<std::string>& names) {
  const auto last =
      std::find_if_not(names.rbegin(), names.rend(), std::mem_fn(&std::string::empty));
  return names.rend() - last;
}

bool fits(const Record& row, const std::vector<std::string>& names) {
  return named_width(names) <= row.fields.size() && row.filled_width() <= names.size();
}

struct Header {
  const Line* line = nullptr;
  std::vector<std::string> names;
  bool has_wanted = false;
  bool fits_rows = false;
  std::size_t distinct_names = 0;
  std::vector<std::vector<std::size_t>> wanted_columns;
  /// An earlier comment that is as good a header, but has the wanted names elsewhere.
  const Line* rival = nullptr;

  // Rows of units or of group names repeat themselves more than the header does.
  [[nodiscard]] auto rank() const {
    return std::tuple(has_wanted, fits_rows, !line->is_comment(), distinct_names);
  }
};

std::optional<Header> find_header(const std::vector<Line>& lines, const Line& typical,
                                  char separator, std::span<const std::string> wanted) {
  std::optional<Header> best;
  for (const Line& line : lines) {
    if (is_like(line, typical)) break;
    Header header{.line = &line, .names = names_in(line.record, separator)};
    const ColumnIndex columns(header.names);
    header.has_wanted = !wanted.empty() && std::ranges::all_of(wanted, [&](const auto& name) {
      return !header.wanted_columns.emplace_back(columns.find(name)).empty();
    });
    header.fits_rows = fits(typical.record, header.names);
    std::set<std::string_view> distinct(header.names.begin(), header.names.end());
    distinct.erase("");
    header.distinct_names = distinct.size();

    const bool is_plausible = header.fits_rows && line.number_count == 0 && !distinct.empty();
    if (!header.has_wanted && !is_plausible) continue;
    // A title stands above the header, but where no row holds a number, the header comes first.
    const bool wins_tie = typical.number_count > 0;
    const bool is_tie = best && header.rank() == best->rank();
    if (is_tie && line.is_comment() && header.has_wanted) {
      header.rival = header.wanted_columns == best->wanted_columns ? best->rival : best->line;
    }
    if (!best || header.rank() > best->rank() || (is_tie && wins_tie)) best = std::move(header);
  }
  return best;
}

// Digits in fields that are no numbers betray a wrong separator, as in "5;2" out of "1,5;2,5".
std::ptrdiff_t stray_digits(const Line& line) {
  std::ptrdiff_t count = 0;
  for (std::size_t i = 0; i < line.width(); ++i) {
    if (!line.is_number[i]) count += std::ranges::count_if(line.record.fields[i], is_digit);
  }
  return count;
}

struct Reading {
  TextLayout layout;
  /// Set if one of the first lines is past the limits. The rest then means nothing.
  std::optional<Record> oversized;
  /// Where two comments start that could each be the header, with a wanted name in other columns.
  std::optional<std::pair<std::size_t, std::size_t>> rival_headers;
  std::tuple<bool, bool, bool, bool, bool, std::ptrdiff_t, std::ptrdiff_t> rank;
};

Reading read_with(FileBytes& file, char separator, std::span<const std::string> wanted,
                  std::size_t width) {
  Reading reading{.layout = {.separator = separator, .body_start = file.size()}};
  TextLayout& layout = reading.layout;
  const std::vector<Line> lines = first_lines(file, separator);
  if (!lines.empty() && lines.back().record.is_oversized) reading.oversized = lines.back().record;
  const Line* typical = typical_row(lines);
  if (typical == nullptr) return reading;

  const Header header = find_header(lines, *typical, separator, wanted).value_or(Header{});
  if (header.line != nullptr) {
    layout.names = header.names;
    layout.least_width = named_width(header.names);
    layout.body_start = header.line->record.start + header.line->record.text.size();
    if (header.rival != nullptr) {
      reading.rival_headers = {header.rival->record.start, header.line->record.start};
    }
  } else {
    layout.least_width = typical->record.filled_width();
    layout.names.resize(layout.least_width);
    const auto first = std::ranges::find_if(lines, [&](const Line& line) {
      const bool is_faulty_row = line.number_count > 0 && line.width() == typical->width();
      return line.has_number_at(0) || is_faulty_row || is_like(line, *typical) || &line == typical;
    });
    layout.body_start = first->record.start;
  }

  std::ptrdiff_t ragged_rows = 0;
  std::ptrdiff_t strays = 0;
  for (const Line& line : lines) {
    if (line.record.start < layout.body_start || line.is_comment()) continue;
    layout.sample.push_back(line.record);
    ragged_rows += line.width() < layout.least_width || !fits(line.record, layout.names);
    strays += stray_digits(line);
  }
  reading.rank = {header.has_wanted && header.fits_rows,
                  typical->number_count > 0,
                  layout.names.size() == width,
                  header.has_wanted,
                  header.fits_rows,
                  -ragged_rows,
                  -strays};
  return reading;
}

// What the fields of some columns say about the decimal mark.
struct MarkEvidence {
  bool point = false;
  bool comma = false;
  bool ambiguous_comma = false;

  MarkEvidence(const std::vector<Record>& rows, std::span<const std::size_t> columns) {
    for (const Record& row : rows) {
      for (const std::size_t column : columns) {
        if (column < row.fields.size()) add(with_plain_spaces(row.fields[column]));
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

}  // namespace

std::vector<std::string> names_in(const Record& record, char separator) {
  std::vector<std::string> names;
  for (const std::string_view field : record.fields) {
    std::string& name = names.emplace_back(trimmed(field));
    const auto doubled_quote = [](char a, char b) { return a == '"' && b == '"'; };
    name.erase(std::unique(name.begin(), name.end(), doubled_quote), name.end());
  }
  if (record.starts_with_hash) {
    // NumPy and gnuplot put the header in a comment.
    const std::size_t start = std::min(names[0].find_first_not_of("# \t"), names[0].size());
    names[0].erase(0, start);
    if (separator == ' ' && names[0].empty()) names.erase(names.begin());
  }
  return names;
}

TextLayout find_layout(FileBytes& file, const TableSettings& settings,
                       std::span<const std::string> wanted) {
  if (!settings.names.empty()) wanted = {};
  std::optional<Reading> best;
  for (const char separator :
       settings.separator != 0 ? std::string(1, settings.separator) : ",;\t| ") {
    Reading reading = read_with(file, separator, wanted, settings.names.size());
    // Another separator would take such a line for one field, and hide the cause.
    if (reading.oversized && separator != ' ') refuse_oversized(file, *reading.oversized);
    if (!best || reading.rank > best->rank) best = std::move(reading);
  }
  if (best->oversized) refuse_oversized(file, *best->oversized);
  if (const auto& rivals = best->rival_headers) {
    file.fail(fmt::format(
        "the comments on lines {} and {} could each be the header; remove the # of the right one, "
        "or name the columns (--names)",
        file.line_at(rivals->first), file.line_at(rivals->second)));
  }
  if (best->layout.names.empty()) file.fail("the file is empty");
  return std::move(best->layout);
}

NumberStyle find_number_style(const TextLayout& layout, std::span<const std::size_t> columns) {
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

}  // namespace stitch::support
