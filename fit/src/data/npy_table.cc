#include "fit/src/data/npy_table.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "fit/src/data/columns.h"
#include "fit/src/data/npy_header.h"
#include "fit/src/data/text.h"

namespace stitch::fit::detail {
namespace {

constexpr std::size_t kRowsPerRelease = 4096;
// An array that is wider than this and than its length holds one event per column.
constexpr std::int64_t kMostColumns = 100;

std::vector<std::string> names_of(const FileBytes& file, const NpyHeader& header,
                                  const TableOptions& options) {
  const std::size_t rank = header.shape.size();
  if (rank != 1 && (rank != 2 || header.is_structured)) {
    file.fail(fmt::format(
        "the array has {} axes; a table has one of rows and, unless it has fields, one of columns",
        rank));
  }
  if (header.shape[0] == 0) file.fail("the array has no rows");
  if (rank == 2 && header.shape[1] > kMostColumns && header.shape[1] > header.shape[0] &&
      std::cmp_not_equal(header.shape[1], options.names.size())) {
    file.fail(fmt::format("the array has {} rows and {} columns; transpose it", header.shape[0],
                          header.shape[1]));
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

}  // namespace

std::vector<std::string> npy_column_names(const FileBytes& file, const TableOptions& options) {
  return names_of(file, read_npy_header(file), options);
}

Table read_npy_table(FileBytes& file, std::span<const std::string> wanted,
                     const TableOptions& options) {
  const NpyHeader header = read_npy_header(file);
  const std::vector<std::string> names = names_of(file, header, options);
  const std::vector<std::size_t> indices = find_columns(file, names, wanted);
  const auto rows = static_cast<std::size_t>(header.shape[0]);
  const bool rows_are_contiguous = header.shape.size() == 2 && !header.is_fortran_order;
  const std::size_t stride = header.element_size * (rows_are_contiguous ? names.size() : 1);

  Table table;
  std::vector<NpyField> fields;
  for (const std::size_t index : indices) {
    const NpyField& field = fields.emplace_back(column_field(header, index));
    if (!field.is_number()) {
      file.fail(fmt::format("{} has the type {}, not a real number of up to 64 bits",
                            describe_column(names, index), excerpt(field.type)));
    }
    table.columns.emplace_back().reserve(rows);
  }

  for (std::size_t row = 0; row < rows; ++row) {
    const char* start = header.data + row * stride;
    bool is_complete = true;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const double value = table.columns[i].emplace_back(fields[i].number(start));
      if (std::isfinite(value)) continue;
      is_complete = false;
      if (options.drop_missing) continue;
      file.fail(fmt::format("row {} (index {}), {}: {} is not a finite number{}", row + 1, row,
                            describe_column(names, indices[i]), value, kMissingAdvice));
    }
    if (!is_complete) {
      for (std::vector<double>& column : table.columns) column.pop_back();
      ++table.rows_dropped;
    }
    if (row % kRowsPerRelease == 0) file.release_before(start);
  }
  return table;
}

}  // namespace stitch::fit::detail
