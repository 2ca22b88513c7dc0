#pragma once

#include <stitch/fit/table.h>

#include <span>
#include <string>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::fit::detail {

std::vector<std::string> text_column_names(const FileBytes& file, const TableOptions& options);

Table read_text_table(const FileBytes& file, std::span<const std::string> wanted,
                      const TableOptions& options);

}  // namespace stitch::fit::detail
