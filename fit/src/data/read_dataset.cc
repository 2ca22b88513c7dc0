#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>
#include <stitch/fit/table.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "fit/src/data/columns.h"
#include "fit/src/data/shares.h"
#include "fit/src/data/table_file.h"
#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace {

using Numbers = std::vector<double>;

// Where a number for each row comes from: a column, or a formula of columns.
struct Source {
  std::string purpose;
  std::optional<Formula> formula;
  std::vector<std::size_t> columns;  // Indices into the table that is read.
};

class Sources {
 public:
  explicit Sources(const detail::TableFile& file) : file_(file) {}

  void add_column(const std::string& name) { sources_.push_back({name, {}, {index_of(name)}}); }

  void add_formula(const std::string& purpose, const std::string& text) {
    if (!detail::ColumnIndex(file_.column_names()).find(text).empty()) return add_column(text);
    Source source{.purpose = purpose};
    try {
      source.formula.emplace(text);
    } catch (const FormulaError& error) {
      throw FormulaError(
          fmt::format("{} is no column of {}, and {}", purpose, file_.file().name(), error.what()));
    }
    for (const std::string& name : source.formula->names())
      source.columns.push_back(index_of(name));
    sources_.push_back(std::move(source));
  }

  [[nodiscard]] const std::string& purpose(std::size_t index) const {
    return sources_[index].purpose;
  }

  // One column per source.
  Table read() {
    Table table = file_.read(wanted_);
    std::vector<Numbers> results(sources_.size());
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

  const detail::TableFile& file_;
  std::vector<std::string> wanted_;
  std::map<std::string, std::size_t> indices_;  // Into `wanted_`.
  std::vector<Source> sources_;
};

void check_column_keys(const std::vector<Observable>& observables, const DataOptions& options) {
  if (observables.empty()) throw DataError("read_dataset needs at least one observable");
  for (const auto& entry : options.columns) {
    if (std::ranges::count(observables, entry.first, &Observable::name) > 0) continue;
    throw DataError(fmt::format("a column is given for {}, which is no observable",
                                detail::excerpt(entry.first)));
  }
}

// As Observable::contains, which sets the floating-point mode on each call.
bool lies_in(const std::vector<Range>& ranges, double x) {
  return std::ranges::any_of(ranges, [x](Range r) { return r.lower <= x && x <= r.upper; });
}

// How many of the first values are finite and in range.
std::size_t leading_values_within(std::span<const double> values, const Observable& observable) {
  const std::vector<Range>& ranges = observable.ranges();
  const Range first = ranges.front();
  const auto is_within = [&](double x) {
    return std::isfinite(x) && ((first.lower <= x && x <= first.upper) || lies_in(ranges, x));
  };
  return std::ranges::find_if_not(values, is_within) - values.begin();
}

// How many rows from `first` on pass, up to a block. A column at a time is faster than a row.
std::size_t passing_rows(const std::vector<Numbers>& columns,
                         const std::vector<Observable>& observables, bool has_selection,
                         std::size_t first) {
  constexpr std::size_t kBlock = 64;
  std::size_t count = std::min(kBlock, columns[0].size() - first);
  for (std::size_t i = columns.size(); i-- > 0 && count > 0;) {
    const std::span<const double> values(columns[i].data() + first, count);
    const bool is_selection = has_selection && i + 1 == columns.size();
    const auto passes = [&](double x) { return std::isfinite(x) && (x != 0 || !is_selection); };
    count = i < observables.size() ? leading_values_within(values, observables[i])
                                   : std::ranges::find_if_not(values, passes) - values.begin();
  }
  return count;
}

// Keeps the rows that pass. The columns are the observables, then any weight and any selection.
RowCounts filter_rows(Table& table, const std::vector<Observable>& observables, bool has_selection,
                      const std::function<void(std::size_t column, std::size_t row)>& refuse) {
  std::vector<Numbers>& columns = table.columns;
  const std::size_t rows = columns[0].size();
  RowCounts counts{.read = rows + table.rows_dropped, .missing_value = table.rows_dropped};
  std::vector<std::size_t> outside(observables.size());
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t run = passing_rows(columns, observables, has_selection, row);
    for (Numbers& column : columns) {
      if (counts.kept < row) std::copy_n(column.data() + row, run, column.data() + counts.kept);
    }
    counts.kept += run;
    row += run;
    if (row == rows) break;
    if (has_selection && columns.back()[row] == 0) {
      ++counts.failed_selection;
      continue;
    }
    const auto is_undefined = [&](const Numbers& column) { return !std::isfinite(column[row]); };
    if (const auto bad = std::ranges::find_if(columns, is_undefined); bad != columns.end()) {
      refuse(bad - columns.begin(), row);
      ++counts.missing_value;
      continue;
    }
    std::size_t i = 0;
    while (i < observables.size() && lies_in(observables[i].ranges(), columns[i][row])) ++i;
    if (i < observables.size()) {
      ++outside[i];
      continue;
    }
    for (Numbers& column : columns) column[counts.kept] = column[row];
    ++counts.kept;
  }
  for (Numbers& column : columns) {
    column.resize(counts.kept);
    if (counts.kept < rows / 2) column.shrink_to_fit();
  }
  for (std::size_t i = 0; i < observables.size(); ++i) {
    if (outside[i] > 0) counts.outside_range[observables[i].name()] = outside[i];
  }
  return counts;
}

void sum_over_ranks(RowCounts& counts, const std::vector<Observable>& observables,
                    const Communicator& ranks) {
  std::vector<std::size_t*> fields = {&counts.read, &counts.missing_value, &counts.failed_selection,
                                      &counts.kept};
  for (const Observable& x : observables) fields.push_back(&counts.outside_range[x.name()]);
  Numbers totals(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) totals[i] = static_cast<double>(*fields[i]);
  ranks.sum(totals, {.purpose = "counting rows"});
  for (std::size_t i = 0; i < fields.size(); ++i) *fields[i] = static_cast<std::size_t>(totals[i]);
  std::erase_if(counts.outside_range, [](const auto& entry) { return entry.second == 0; });
}

Dataset read_own_rows(const std::filesystem::path& path, const std::vector<Observable>& observables,
                      const DataOptions& options, RowCounts* counts) {
  check_column_keys(observables, options);
  const Communicator& ranks = options.table.communicator;
  detail::refuse_pipe(path, ranks);
  const detail::TableFile file(path, options.table);
  Sources sources(file);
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
  const std::size_t first_row = detail::run_of(table.columns[0].size(), ranks).first;
  const auto refuse = [&](std::size_t column, std::size_t row) {
    if (options.table.drop_missing) return;
    file.file().fail(fmt::format("in row {} of the data, {} is {}{}", first_row + row + 1,
                                 sources.purpose(column), table.columns[column][row],
                                 detail::kMissingAdvice));
  };
  RowCounts rows = filter_rows(table, observables, !options.selection.empty(), refuse);
  sum_over_ranks(rows, observables, ranks);
  if (rows.kept == 0) file.file().fail("no events are left: " + to_string(rows));
  if (counts != nullptr) *counts = rows;

  std::vector<Dataset::Column> columns;
  columns.reserve(observables.size());
  for (std::size_t i = 0; i < observables.size(); ++i) {
    columns.emplace_back(observables[i], std::move(table.columns[i]));
  }
  Dataset events(std::move(columns));
  if (options.weight.empty()) return events;
  return events.with_weights(std::move(table.columns[observables.size()]));
}

}  // namespace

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
  const support::StandardFloatMode float_mode;
  const Communicator& ranks = options.table.communicator;
  Dataset events;
  ranks.together([&] {
    events = detail::within_memory(
        path, [&] { return read_own_rows(path, observables, options, counts); });
  });
  return events.as_share(ranks);
}

}  // namespace stitch::fit
