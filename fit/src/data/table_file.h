#pragma once

#include <stitch/fit/table.h>

#include <span>
#include <string>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::fit::detail {

/// An open data file of either format, which may be a pipe.
class TableFile {
 public:
  TableFile(const std::filesystem::path& path, TableOptions options);

  [[nodiscard]] std::vector<std::string> column_names() const;
  [[nodiscard]] Table read(std::span<const std::string> columns) const;
  [[nodiscard]] const FileBytes& file() const { return file_; }

 private:
  FileBytes file_;
  TableOptions options_;
  bool is_npy_;
};

}  // namespace stitch::fit::detail
