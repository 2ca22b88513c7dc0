#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/files/file_bytes.h"

// A format of tables is a TableReader, and a line in `open_table` that knows its first bytes.

namespace stitch::support {

/// As in fit::TableOptions.
struct TableSettings {
  char separator = 0;
  char decimal_mark = 0;
  std::vector<std::string> names;
  bool drop_missing = false;
};

/// Columns of finite numbers, all of one length.
struct TableColumns {
  std::vector<std::vector<double>> values;
  std::size_t rows_dropped = 0;
};

/// Consecutive rows, in whatever a format counts: rows, or bytes of text.
struct Extent {
  std::size_t first = 0;
  std::size_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - first; }
};

/// Part `index` of `count`, which follow each other.
struct Part {
  std::size_t index = 0;
  std::size_t count = 1;

  /// Its places among `total`, when parts differ in size by one at most.
  [[nodiscard]] Extent of(std::size_t total) const;
};

/// Throws FileError.
class TableReader {
 public:
  virtual ~TableReader() = default;

  /// One per column, as the file spells them, unless the settings give others. They are empty if
  /// the file has none, and need not be UTF-8.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Where a part's rows lie, found without reading the parts before it. So its start may be a
  /// wrong guess. If the part before it ends elsewhere, ask again with that end as `first`.
  virtual Extent find_part(Part part, std::optional<std::size_t> first) = 0;
  /// The columns with these indices.
  virtual TableColumns read(const std::vector<std::size_t>& columns, Extent rows) = 0;

 protected:
  TableReader(FileBytes& file, TableSettings settings);
  void set_names(std::vector<std::string> own_names);

  FileBytes& file_;
  TableSettings settings_;
  std::vector<std::string> names_;
};

/// Tells the format by the content. In a text, the `wanted` names help to find the header.
std::unique_ptr<TableReader> open_table(FileBytes& file, const TableSettings& settings,
                                        std::span<const std::string> wanted = {});
std::unique_ptr<TableReader> open_text_table(FileBytes& file, const TableSettings& settings,
                                             std::span<const std::string> wanted);
std::unique_ptr<TableReader> open_npy_table(FileBytes& file, const TableSettings& settings);

}  // namespace stitch::support
