#include "support/tables/table_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/tables/columns.h"
#include "support/tables/npy_header.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kOtherFormats = {{
    {"\x1F\x8B", "a gzip archive"},
    {"\3757zXZ", "an xz archive"},
    {"\x28\xB5\x2F\xFD", "a Zstandard archive"},
    {"PK\3\4", "a zip archive, such as .xlsx or .npz"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook"},
    {{"root\0", 5}, "a ROOT file"},
    {"PAR1\x15", "a Parquet file"},
    {"\x89HDF", "an HDF5 file"},
}};

}  // namespace

Extent Part::of(std::size_t total) const {
  const auto start = [&](std::size_t i) { return total / count * i + std::min(i, total % count); };
  return {start(index), start(index + 1)};
}

TableReader::TableReader(FileBytes& file, TableSettings settings)
    : file_(file), settings_(std::move(settings)) {
  const char mark = settings_.decimal_mark;
  if (mark != 0 && mark != '.' && mark != ',') {
    throw Error("the decimal mark is '.' or ',', not " + excerpt({&mark, 1}));
  }
  const char separator = settings_.separator;
  if (std::string_view("0123456789\r\n\"#.+-eE").find(separator) != std::string_view::npos) {
    throw Error(excerpt({&separator, 1}) + " cannot be the separator of a table");
  }
}

void TableReader::set_names(std::vector<std::string> own_names) {
  names_ = std::move(own_names);
  if (settings_.names.empty()) return;
  if (settings_.names.size() != names_.size()) {
    file_.fail(fmt::format("the number of columns is {}, but the names given are {}", names_.size(),
                           list_of(settings_.names)));
  }
  names_ = settings_.names;
}

std::unique_ptr<TableReader> open_table(FileBytes& file, const TableSettings& settings,
                                        std::span<const std::string> wanted) {
  const std::string_view start = file.view(0, 8);
  if (start.starts_with(kNpyMagic)) return open_npy_table(file, settings);
  for (const auto& [magic, format] : kOtherFormats) {
    if (!start.starts_with(magic)) continue;
    file.fail(fmt::format("this is {}; unpack or export the data as CSV or .npy", format));
  }
  return open_text_table(file, settings, wanted);
}

}  // namespace stitch::support
