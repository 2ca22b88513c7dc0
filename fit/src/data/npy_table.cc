#include "fit/src/data/npy_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "fit/src/data/columns.h"
#include "fit/src/data/npy_header.h"
#include "fit/src/data/shares.h"
#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

constexpr std::size_t kBytesPerBlock = std::size_t{1} << 20U;
// An array that is wider than this and than its length holds one event per column.
constexpr std::int64_t kWidestUpright = 100;

std::vector<std::string> names_of(const FileBytes& file, const NpyHeader& header,
                                  const TableOptions& options) {
  const std::size_t rank = header.shape.size();
  if (rank != 1 && (rank != 2 || header.is_structured)) {
    file.fail(fmt::format(
        "the array has {} axes; a table has one of rows and, unless it has fields, one of columns",
        rank));
  }
  if (header.shape[0] == 0) file.fail("the array has no rows");
  if (rank == 2 && header.shape[1] > kWidestUpright && header.shape[1] > header.shape[0] &&
      std::cmp_not_equal(header.shape[1], options.names.size())) {
    file.fail(fmt::format("the array has {} rows and {} columns; transpose it", header.shape[0],
                          header.shape[1]));
  }
  if (rank == 2 && std::cmp_greater(header.shape[1], kMaxColumns)) {
    file.fail(fmt::format("the array has over {} columns", kMaxColumns));
  }
  std::vector<std::string> names;
  names.reserve(header.fields.size());
  for (const NpyField& field : header.fields) names.push_back(field.name);
  if (rank == 2) names.resize(header.shape[1]);
  return effective_names(file, std::move(names), options);
}

// The column as a field whose offset counts from the start of a row.
NpyField column_field(const NpyHeader& header, std::size_t index) {
  if (header.is_structured) return header.fields[index];
  NpyField field = header.fields[0];
  field.offset = index * field.size * (header.is_fortran_order ? header.shape[0] : 1);
  return field;
}

// The columns that were asked for.
class ColumnReader {
 public:
  ColumnReader(const FileBytes& file, std::span<const std::string> wanted,
               const TableOptions& options)
      : file_(file),
        header_(read_npy_header(file)),
        names_(names_of(file, header_, options)),
        indices_(find_columns(file, names_, wanted)),
        rows_(even_run(header_.shape[0], options.communicator)),
        drop_missing_(options.drop_missing) {
    const bool rows_are_contiguous = header_.shape.size() == 2 && !header_.is_fortran_order;
    stride_ = header_.element_size * (rows_are_contiguous ? names_.size() : 1);
    for (const std::size_t index : indices_) {
      const NpyField& field = fields_.emplace_back(column_field(header_, index));
      if (!field.is_number()) {
        file.fail(fmt::format("{} has the type {}, not a real number of up to 64 bits",
                              describe_column(names_, index), excerpt(field.type)));
      }
    }
  }

  [[nodiscard]] Table read() const {
    Table table;
    table.columns.resize(fields_.size());
    if (fields_.empty()) return table;
    for (std::vector<double>& column : table.columns) reserve_column(column, rows_.size());
    const std::size_t block = std::max<std::size_t>(kBytesPerBlock / stride_, 1);
    for (std::size_t first = rows_.first; first < rows_.end; first += block) {
      const std::size_t count = std::min(block, rows_.end - first);
      const char* const start = header_.data + first * stride_;
      bool is_finite = true;
      for (std::size_t i = 0; i < fields_.size(); ++i) {
        is_finite &= append(fields_[i], start, count, table.columns[i]);
      }
      if (!is_finite) drop_incomplete_rows(table, first, count);
      release(start, count);
    }
    return table;
  }

 private:
  void release(const char* first_row, std::size_t count) const {
    if (header_.shape.size() == 1 || !header_.is_fortran_order) {
      return file_.release({first_row, count * stride_});
    }
    for (const NpyField& field : fields_)
      file_.release({first_row + field.offset, count * stride_});
  }

  // Returns whether all are finite.
  bool append(const NpyField& field, const char* row, std::size_t count,
              std::vector<double>& column) const {
    column.resize(column.size() + count);
    const bool is_native = field.is_native_double();
    bool is_finite = true;
    for (double& value : std::span(column).last(count)) {
      if (is_native) {
        std::memcpy(&value, row + field.offset, sizeof value);
      } else {
        value = field.number(row);
      }
      is_finite &= std::isfinite(value);
      row += stride_;
    }
    return is_finite;
  }

  // Looks at the table's last `count` rows, which start at `first` in the file.
  void drop_incomplete_rows(Table& table, std::size_t first, std::size_t count) const {
    const std::size_t end = table.columns[0].size();
    std::size_t kept = end - count;
    for (std::size_t at = kept, row = first; at < end; ++at, ++row) {
      const auto is_missing = [&](const auto& column) { return !std::isfinite(column[at]); };
      const auto bad = std::ranges::find_if(table.columns, is_missing);
      if (bad == table.columns.end()) {
        for (std::vector<double>& column : table.columns) column[kept] = column[at];
        ++kept;
      } else if (!drop_missing_) {
        file_.fail(fmt::format("row {} (index {}), {}: {} is not a finite number{}", row + 1, row,
                               describe_column(names_, indices_[bad - table.columns.begin()]),
                               (*bad)[at], kMissingAdvice));
      }
    }
    for (std::vector<double>& column : table.columns) column.resize(kept);
    table.rows_dropped += end - kept;
  }

  const FileBytes& file_;
  NpyHeader header_;
  std::vector<std::string> names_;
  std::vector<std::size_t> indices_;
  Run rows_;  // Those that this rank reads.
  bool drop_missing_;
  std::size_t stride_ = 0;
  std::vector<NpyField> fields_;
};

}  // namespace

std::vector<std::string> npy_column_names(const FileBytes& file, const TableOptions& options) {
  return names_of(file, read_npy_header(file), options);
}

Table read_npy_table(const FileBytes& file, std::span<const std::string> wanted,
                     const TableOptions& options) {
  return ColumnReader(file, wanted, options).read();
}

}  // namespace stitch::fit::detail
