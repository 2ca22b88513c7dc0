#include "fit/src/data/table_file.h"

#include "fit/src/data/shares.h"
#include "support/tables/columns.h"
#include "support/tables/table_reader.h"

namespace stitch::fit {
namespace detail {
namespace {

support::TableSettings settings_of(const TableOptions& options) {
  return {options.separator, options.decimal_mark, options.names, options.drop_missing};
}

// Each rank takes the end that the one before it has found for its start, until none has to move.
support::Extent own_rows(support::TableReader& reader, const Communicator& ranks) {
  const support::Part part(ranks.rank(), ranks.size());
  support::Extent rows = reader.find_part(part, {});
  while (true) {
    const auto end = static_cast<double>(rows.end);
    const std::vector<double> ends = joined({&end, 1}, ranks);
    const auto first =
        part.index == 0 ? rows.first : static_cast<std::size_t>(ends[part.index - 1]);
    if (!on_any_rank(first != rows.first, ranks)) return rows;
    if (first != rows.first) rows = reader.find_part(part, first);
  }
}

}  // namespace

void read_together(const std::filesystem::path& path, const TableOptions& options,
                   const std::function<void(support::FileBytes&)>& read) {
  const Communicator& ranks = options.communicator;
  ranks.together([&] {
    refuse_pipe(path, ranks);
    support::read_file(path, [&](support::FileBytes& file) {
      if (on_any_rank(run_of(file.size(), ranks).total != file.size() * ranks.size(), ranks)) {
        file.fail("the ranks see files of different sizes under this name; give all the same file");
      }
      read(file);
      return true;
    });
  });
}

std::vector<std::string> column_names(support::FileBytes& file, const TableOptions& options) {
  return open_table(file, settings_of(options))->names();
}

Table read_share(support::FileBytes& file, std::span<const std::string> wanted,
                 const TableOptions& options) {
  const auto reader = open_table(file, settings_of(options), wanted);
  const std::vector<std::size_t> columns = find_columns(file, reader->names(), wanted);
  support::TableColumns table = reader->read(columns, own_rows(*reader, options.communicator));
  return {std::move(table.values), table.rows_dropped};
}

void add_up(RowCounts& counts, const TableOptions& options) {
  std::vector<std::size_t*> fields = {&counts.read, &counts.missing_value, &counts.failed_selection,
                                      &counts.kept};
  for (auto& [name, count] : counts.outside_range) fields.push_back(&count);
  std::vector<double> totals(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) totals[i] = static_cast<double>(*fields[i]);
  options.communicator.sum(totals, {.purpose = "counting rows"});
  for (std::size_t i = 0; i < fields.size(); ++i) *fields[i] = static_cast<std::size_t>(totals[i]);
  std::erase_if(counts.outside_range, [](const auto& entry) { return entry.second == 0; });
}

}  // namespace detail

Table read_table(const std::filesystem::path& path, const std::vector<std::string>& columns,
                 const TableOptions& options) {
  Table table;
  detail::read_together(path, options,
                        [&](auto& file) { table = detail::read_share(file, columns, options); });
  return table;
}

std::vector<std::string> read_column_names(const std::filesystem::path& path,
                                           const TableOptions& options) {
  return support::read_file(path, [&](auto& file) { return detail::column_names(file, options); });
}

}  // namespace stitch::fit
