#include "fit/src/data/table_file.h"

#include <fmt/core.h>
#include <stitch/graph/error.h>

#include <array>

#include "fit/src/data/npy_header.h"
#include "fit/src/data/npy_table.h"
#include "fit/src/data/shares.h"
#include "fit/src/data/text_table.h"
#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace detail {
namespace {

void refuse_other_formats(const FileBytes& file) {
  using namespace std::string_view_literals;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kFormats = {{
      {"\x1F\x8B", "a gzip archive"},
      {"\xFD"
       "7zXZ",
       "an xz archive"},
      {"\x28\xB5\x2F\xFD", "a Zstandard archive"},
      {"PK\3\4", "a zip archive, such as .xlsx or .npz"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook"},
      {"root\0"sv, "a ROOT file"},
      {"PAR1\x15", "a Parquet file"},
      {"\x89HDF", "an HDF5 file"},
  }};
  for (const auto& [magic, format] : kFormats) {
    if (!file.bytes().starts_with(magic)) continue;
    file.fail(fmt::format("this is {}; unpack or export the data as CSV or .npy", format));
  }
}

void check(const TableOptions& options) {
  if (options.decimal_mark != 0 && options.decimal_mark != '.' && options.decimal_mark != ',') {
    throw Error(fmt::format("the decimal mark is '.' or ',', not '{}'", options.decimal_mark));
  }
  const char separator = options.separator;
  if (is_digit(separator) || is_line_end(separator) ||
      std::string_view("\"#.+-eE").find(separator) != std::string_view::npos) {
    throw Error(excerpt({&separator, 1}) + " cannot be the separator of a table");
  }
}

}  // namespace

TableFile::TableFile(const std::filesystem::path& path, TableOptions options)
    : file_(path), options_(std::move(options)), is_npy_(file_.bytes().starts_with(kNpyMagic)) {
  check(options_);
  refuse_other_formats(file_);
}

std::vector<std::string> TableFile::column_names() const {
  std::vector<std::string> names =
      is_npy_ ? npy_column_names(file_, options_) : text_column_names(file_, options_);
  file_.check_unchanged();
  return names;
}

Table TableFile::read(std::span<const std::string> columns) const {
  const Communicator& ranks = options_.communicator;
  const std::size_t size = file_.bytes().size();
  if (on_any_rank(run_of(size, ranks).total != size * ranks.size(), ranks)) {
    file_.fail("the ranks see files of different sizes under this name; give all the same file");
  }
  Table table = is_npy_ ? read_npy_table(file_, columns, options_)
                        : read_text_table(file_, columns, options_);
  file_.check_unchanged();
  return table;
}

}  // namespace detail

Table read_table(const std::filesystem::path& path, const std::vector<std::string>& columns,
                 const TableOptions& options) {
  const support::StandardFloatMode float_mode;
  Table table;
  options.communicator.together([&] {
    detail::refuse_pipe(path, options.communicator);
    table =
        detail::within_memory(path, [&] { return detail::TableFile(path, options).read(columns); });
  });
  return table;
}

std::vector<std::string> read_column_names(const std::filesystem::path& path,
                                           const TableOptions& options) {
  const support::StandardFloatMode float_mode;
  return detail::within_memory(path,
                               [&] { return detail::TableFile(path, options).column_names(); });
}

}  // namespace stitch::fit
