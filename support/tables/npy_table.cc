#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/tables/columns.h"
#include "support/tables/npy_header.h"
#include "support/tables/table_reader.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

// An array that is wider than this and than its length holds one event per column.
constexpr std::int64_t kWidestUpright = 100;

class NpyReader : public TableReader {
 public:
  NpyReader(FileBytes& file, const TableSettings& settings)
      : TableReader(file, settings), header_(read_npy_header(file)) {
    check_shape();
    std::vector<std::string> names;
    names.reserve(header_.fields.size());
    for (const NpyField& field : header_.fields) names.push_back(field.name);
    if (header_.shape.size() == 2) names.resize(header_.shape[1]);
    set_names(std::move(names));
    is_column_major_ = header_.shape.size() == 2 && header_.is_fortran_order;
    const bool has_one_element = header_.shape.size() == 1 || is_column_major_;
    stride_ = header_.element_size * (has_one_element ? 1 : names_.size());
  }

  Extent find_part(Part part, std::optional<std::size_t> /*first*/) override {
    return part.of(header_.shape[0]);
  }

  TableColumns read(const std::vector<std::size_t>& columns, Extent rows) override {
    TableColumns table;
    std::vector<NpyField> fields;
    for (const std::size_t column : columns) {
      fields.push_back(field_of(column));
      reserve_column(table.values.emplace_back(), rows.size());
    }
    if (fields.empty()) return table;
    const std::size_t block = std::max<std::size_t>(kPieceBytes / stride_, 1);
    for (std::size_t first = rows.first; first < rows.end; first += block) {
      const std::size_t count = std::min(block, rows.end - first);
      const std::size_t start = header_.data_start + first * stride_;
      // One read then serves all the columns.
      if (fields.size() > 1 && !is_column_major_) file_.view(start, count * stride_);
      bool is_finite = true;
      for (std::size_t i = 0; i < fields.size(); ++i) {
        is_finite &= append(fields[i], start + fields[i].offset, count, table.values[i]);
      }
      if (!is_finite) drop_incomplete_rows(table, columns, first, count);
    }
    return table;
  }

 private:
  void check_shape() const {
    const std::vector<std::int64_t>& shape = header_.shape;
    if (shape.size() != 1 && (shape.size() != 2 || header_.is_structured)) {
      file_.fail(
          fmt::format("the array has {} axes; a table has one of rows and, unless it has fields, "
                      "one of columns",
                      shape.size()));
    }
    if (shape[0] == 0) file_.fail("the array has no rows");
    if (shape.size() == 1) return;
    if (shape[1] > std::max(kWidestUpright, shape[0]) && shape[1] != std::ssize(settings_.names)) {
      file_.fail(
          fmt::format("the array has {} rows and {} columns; transpose it", shape[0], shape[1]));
    }
    if (std::cmp_greater(shape[1], kMaxColumns)) {
      file_.fail(fmt::format("the array has over {} columns", kMaxColumns));
    }
  }

  // The column as a field whose offset counts from the start of a row.
  [[nodiscard]] NpyField field_of(std::size_t column) const {
    NpyField field = header_.fields[header_.is_structured ? column : 0];
    if (!field.is_number()) {
      file_.fail(fmt::format("{} has the type {}, not a real number of up to 64 bits",
                             describe_column(names_, column), excerpt(field.type)));
    }
    if (header_.is_structured) return field;
    field.offset = column * field.size * (is_column_major_ ? header_.shape[0] : 1);
    return field;
  }

  // Returns whether all are finite.
  bool append(const NpyField& field, std::size_t start, std::size_t count,
              std::vector<double>& column) const {
    column.resize(column.size() + count);
    const std::span<double> values = std::span(column).last(count);
    if (field.is_native_double() && stride_ == field.size) {
      file_.copy(start, values.size_bytes(), values.data());
      return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
    }
    const char* bytes = file_.view(start, (count - 1) * stride_ + field.size).data();
    // As members, these would be loaded again for each value.
    const std::size_t stride = stride_;
    const bool is_native = field.is_native_double();
    bool is_finite = true;
    for (double& value : values) {
      if (is_native) {
        std::memcpy(&value, bytes, sizeof value);
      } else {
        value = field.converted(bytes);
      }
      is_finite &= std::isfinite(value);
      bytes += stride;
    }
    return is_finite;
  }

  // Looks at the table's last `count` rows, which start at `first` in the file.
  void drop_incomplete_rows(TableColumns& table, const std::vector<std::size_t>& columns,
                            std::size_t first, std::size_t count) const {
    const std::size_t end = table.values[0].size();
    std::size_t kept = end - count;
    for (std::size_t at = kept, row = first; at < end; ++at, ++row) {
      const auto is_missing = [&](const auto& column) { return !std::isfinite(column[at]); };
      const auto bad = std::ranges::find_if(table.values, is_missing);
      if (bad == table.values.end()) {
        for (std::vector<double>& column : table.values) column[kept] = column[at];
        ++kept;
      } else if (!settings_.drop_missing) {
        file_.fail(fmt::format("row {} (index {}), {}: {} is not a finite number{}", row + 1, row,
                               describe_column(names_, columns[bad - table.values.begin()]),
                               (*bad)[at], kMissingAdvice));
      }
    }
    for (std::vector<double>& column : table.values) column.resize(kept);
    table.rows_dropped += end - kept;
  }

  NpyHeader header_;
  bool is_column_major_ = false;
  std::size_t stride_ = 0;  // From one row to the next, in bytes.
};

}  // namespace

std::unique_ptr<TableReader> open_npy_table(FileBytes& file, const TableSettings& settings) {
  return std::make_unique<NpyReader>(file, settings);
}

}  // namespace stitch::support
