#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>
#include <stitch/fit/table.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "fit/src/likelihood/reducer.h"
#include "support/tables/columns.h"
#include "support/tables/table_reader.h"
#include "support/text/text.h"

// With several ranks, each reads a part of the rows. The readers of support/ know nothing of ranks.

namespace stitch::fit {
namespace {

using Numbers = std::vector<double>;

// Collective. Opens the file and gives what `read` makes of it. An error on one rank reaches all.
template <class Result, class Read>
Result read_together(const std::filesystem::path& path, const Communicator& ranks, Read read) {
  const Reducer reducer(ranks);
  Result result;
  reducer.together([&] {
    reducer.refuse_pipe(path);
    result = support::read_file(path, [&](support::FileBytes& file) {
      if (reducer.any(reducer.rows(file.size()).total != file.size() * reducer.parts())) {
        file.fail("the ranks see files of different sizes under this name; give all the same file");
      }
      return read(file);
    });
  });
  return result;
}

auto reader_of(support::FileBytes& file, const TableOptions& options,
               std::span<const std::string> wanted = {}) {
  return open_table(
      file, {options.separator, options.decimal_mark, options.names, options.drop_missing}, wanted);
}

// Each part takes the end that the one before it has found for its start, until none has to move.
support::Extent own_rows(support::TableReader& reader, const Reducer& reducer) {
  const support::Part part(reducer.part(), reducer.parts());
  support::Extent rows = reader.find_part(part, {});
  while (true) {
    const Numbers ends = reducer.joined(std::array{static_cast<double>(rows.end)});
    const auto first =
        reducer.is_first() ? rows.first : static_cast<std::size_t>(ends[part.index - 1]);
    if (!reducer.any(first != rows.first)) return rows;
    if (first != rows.first) rows = reader.find_part(part, first);
  }
}

// Collective.
Table read_own_rows(support::FileBytes& file, std::span<const std::string> wanted,
                    const TableOptions& options) {
  const auto reader = reader_of(file, options, wanted);
  const std::vector<std::size_t> columns = find_columns(file, reader->names(), wanted);
  auto table = reader->read(columns, own_rows(*reader, Reducer(options.communicator)));
  return {std::move(table.values), table.rows_dropped};
}

// Collective. Turns the counts of this part into those of the file. They must have an entry for
// each observable, and keep only those that are not 0.
void add_up(RowCounts& counts, const Reducer& reducer) {
  std::vector fields = {&counts.read, &counts.missing_value, &counts.failed_selection,
                        &counts.kept};
  for (auto& [name, count] : counts.outside_range) fields.push_back(&count);
  Numbers totals(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) totals[i] = static_cast<double>(*fields[i]);
  reducer.sum(totals, {.purpose = "counting rows"});
  for (std::size_t i = 0; i < fields.size(); ++i) *fields[i] = static_cast<std::size_t>(totals[i]);
  std::erase_if(counts.outside_range, [](const auto& entry) { return entry.second == 0; });
}

// Where a number for each row comes from: a column, or a formula of columns.
struct Source {
  std::string purpose;
  std::optional<Formula> formula;
  std::vector<std::size_t> columns;  // Indices into the table that is read.
};

class Sources {
 public:
  Sources(support::FileBytes& file, const TableOptions& options) : file_(file), options_(options) {}

  void add_column(const std::string& name) { sources_.push_back({name, {}, {index_of(name)}}); }

  void add_formula(const std::string& purpose, const std::string& text) {
    const support::ColumnIndex columns(reader_of(file_, options_)->names());
    if (!columns.find(text).empty()) return add_column(text);
    Source source{.purpose = purpose};
    try {
      source.formula.emplace(text);
    } catch (const FormulaError& error) {
      throw FormulaError(
          fmt::format("{} is no column of {}, and {}", purpose, file_.name(), error.what()));
    }
    for (const std::string& name : source.formula->names())
      source.columns.push_back(index_of(name));
    sources_.push_back(std::move(source));
  }

  const Source& operator[](std::size_t index) const { return sources_[index]; }

  // One column per source.
  Table read() {
    Table table = read_own_rows(file_, wanted_, options_);
    std::vector<Numbers> results(sources_.size());
    // The last source that needs a column takes it without a copy.
    std::vector<std::size_t> last_user(wanted_.size());
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      for (const std::size_t column : sources_[i].columns) last_user[column] = i;
    }
    const std::size_t rows = table.columns.empty() ? 0 : table.columns[0].size();
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const Source& source = sources_[i];
      if (source.formula) {
        results[i] = evaluate(source, table, rows);
      } else if (last_user[source.columns[0]] == i) {
        results[i] = std::move(table.columns[source.columns[0]]);
      } else {
        results[i] = table.columns[source.columns[0]];
      }
    }
    table.columns = std::move(results);
    return table;
  }

 private:
  std::size_t index_of(const std::string& name) {
    const auto [entry, is_new] = indices_.try_emplace(name, wanted_.size());
    if (is_new) wanted_.push_back(name);
    return entry->second;
  }

  static Numbers evaluate(const Source& source, const Table& table, std::size_t rows) {
    Graph graph;
    std::vector<Value> inputs;
    std::vector<Feed> feeds;
    for (const std::size_t column : source.columns) {
      inputs.push_back(graph.placeholder(fmt::format("column{}", column), {kDynamic}));
      feeds.emplace_back(inputs.back(), Array::view(table.columns[column]));
    }
    const Array result = Session(graph).evaluate(source.formula->build(graph, inputs), feeds);
    if (inputs.empty()) return Numbers(rows, result.item());
    const std::span<const double> values = result.values<double>();
    return {values.begin(), values.end()};
  }

  support::FileBytes& file_;
  const TableOptions& options_;
  std::vector<std::string> wanted_;
  std::map<std::string, std::size_t> indices_;  // Into `wanted_`.
  std::vector<Source> sources_;
};

void check_column_keys(const std::vector<Observable>& observables, const DataOptions& options) {
  if (observables.empty()) throw DataError("read_dataset needs at least one observable");
  for (const auto& entry : options.columns) {
    if (std::ranges::count(observables, entry.first, &Observable::name) > 0) continue;
    throw DataError(fmt::format("a column is given for {}, which is no observable",
                                support::excerpt(entry.first)));
  }
}

// As Observable::contains, but without a branch, and without setting the floating-point mode.
bool lies_in(std::span<const Range> ranges, double x) {
  bool is_inside = false;
  for (const Range range : ranges) is_inside |= (range.lower <= x) & (x <= range.upper);
  return is_inside;
}

// Keeps the rows that pass. The columns are the observables, then any weight and any selection.
// Rows are marked in blocks, a column at a time, so that no branch depends on the data.
RowCounts filter_rows(Table& table, const std::vector<Observable>& observables,
                      const Sources& sources, bool has_selection,
                      const std::function<void(std::size_t column, std::size_t row)>& refuse) {
  std::vector<Numbers>& columns = table.columns;
  const std::size_t rows = columns[0].size();
  RowCounts counts{.read = rows + table.rows_dropped, .missing_value = table.rows_dropped};
  std::vector<std::size_t> outside(observables.size());
  std::array<bool, 1024> is_kept{};
  for (std::size_t first = 0; first < rows; first += is_kept.size()) {
    const std::size_t size = std::min(is_kept.size(), rows - first);
    std::size_t kept = size;
    is_kept.fill(true);
    // Returns how many further rows fail.
    const auto require = [&](const Numbers& column, auto passes) {
      const std::size_t before = std::exchange(kept, 0);
      for (std::size_t i = 0; i < size; ++i) kept += is_kept[i] &= passes(column[first + i]);
      return before - kept;
    };
    if (has_selection)
      counts.failed_selection += require(columns.back(), [](double x) { return x != 0; });
    for (std::size_t k = 0; k < columns.size(); ++k) {
      if (!sources[k].formula) continue;  // The readers have checked it.
      for (std::size_t i = 0; i < size; ++i) {
        if (is_kept[i] && !std::isfinite(columns[k][first + i])) refuse(k, first + i);
      }
      counts.missing_value += require(columns[k], [](double x) { return std::isfinite(x); });
    }
    for (std::size_t k = 0; k < observables.size(); ++k) {
      const std::span<const Range> ranges = observables[k].ranges();
      outside[k] += require(columns[k], [ranges](double x) { return lies_in(ranges, x); });
    }
    for (Numbers& column : columns) {
      if (counts.kept + kept == first + size) break;
      double* next = &column[counts.kept];
      for (std::size_t i = 0; i < size; next += is_kept[i++]) *next = column[first + i];
    }
    counts.kept += kept;
  }
  for (Numbers& column : columns) {
    column.resize(counts.kept);
    if (counts.kept < rows / 2) column.shrink_to_fit();
  }
  for (std::size_t k = 0; k < observables.size(); ++k)
    counts.outside_range[observables[k].name()] += outside[k];
  return counts;
}

Dataset read_events(support::FileBytes& file, const std::vector<Observable>& observables,
                    const DataOptions& options, RowCounts* counts) {
  check_column_keys(observables, options);
  Sources sources(file, options.table);
  for (const Observable& observable : observables) {
    const auto given = options.columns.find(observable.name());
    if (given == options.columns.end()) {
      sources.add_column(observable.name());
    } else {
      sources.add_formula("what is given for " + observable.name(), given->second);
    }
  }
  if (!options.weight.empty()) sources.add_formula("the weight", options.weight);
  if (!options.selection.empty()) sources.add_formula("the selection", options.selection);

  Table table = sources.read();
  const Reducer reducer(options.table.communicator);
  const std::size_t first_row = reducer.rows(table.columns[0].size()).first;
  const auto refuse = [&](std::size_t column, std::size_t row) {
    if (options.table.drop_missing) return;
    file.fail(fmt::format("in row {} of the data, {} is {}{}", first_row + row + 1,
                          sources[column].purpose, table.columns[column][row],
                          support::kMissingAdvice));
  };
  RowCounts rows = filter_rows(table, observables, sources, !options.selection.empty(), refuse);
  add_up(rows, reducer);
  if (rows.kept == 0) file.fail("no events are left: " + to_string(rows));
  if (counts != nullptr) *counts = rows;

  std::vector<Dataset::Column> columns;
  columns.reserve(observables.size());
  for (std::size_t i = 0; i < observables.size(); ++i) {
    columns.emplace_back(observables[i], std::move(table.columns[i]));
  }
  Dataset events = Dataset(std::move(columns)).as_share(reducer.communicator());
  if (options.weight.empty()) return events;
  return events.with_weights(std::move(table.columns[observables.size()]));
}

}  // namespace

Table read_table(const std::filesystem::path& path, const std::vector<std::string>& columns,
                 const TableOptions& options) {
  return read_together<Table>(path, options.communicator,
                              [&](auto& file) { return read_own_rows(file, columns, options); });
}

std::vector<std::string> read_column_names(const std::filesystem::path& path,
                                           const TableOptions& options) {
  return support::read_file(path, [&](auto& file) { return reader_of(file, options)->names(); });
}

std::string to_string(const RowCounts& counts) {
  std::string text = fmt::format("{} rows read, {} kept", counts.read, counts.kept);
  std::string_view separator = ": ";
  const auto add = [&](std::size_t count, std::string_view reason) {
    if (count == 0) return;
    text += fmt::format("{}{} {}", std::exchange(separator, ", "), count, reason);
  };
  add(counts.missing_value, "with a missing value");
  add(counts.failed_selection, "failing the selection");
  for (const auto& [name, count] : counts.outside_range) add(count, "outside the range of " + name);
  return text;
}

Dataset read_dataset(const std::filesystem::path& path, const std::vector<Observable>& observables,
                     const DataOptions& options, RowCounts* counts) {
  return read_together<Dataset>(path, options.table.communicator, [&](auto& file) {
    return read_events(file, observables, options, counts);
  });
}

}  // namespace stitch::fit
