#pragma once

#include <stitch/fit/table.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/files/file_bytes.h"

// Each rank reads a part of a table's rows. The readers themselves know nothing of ranks.

namespace stitch::fit::detail {

/// Collective. Opens the file and runs `read`. What it throws on one rank is thrown on all.
void read_together(const std::filesystem::path& path, const TableOptions& options,
                   const std::function<void(support::FileBytes&)>& read);

std::vector<std::string> column_names(support::FileBytes& file, const TableOptions& options);

/// Collective. This rank's rows.
Table read_share(support::FileBytes& file, std::span<const std::string> wanted,
                 const TableOptions& options);

/// Collective. Turns the counts of this rank into those of the file. They must have an entry for
/// each observable, and keep only those that are not 0.
void add_up(RowCounts& counts, const TableOptions& options);

}  // namespace stitch::fit::detail
