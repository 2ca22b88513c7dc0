#include "bindings/c/src/columns.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/histfactory.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>

#include "bindings/c/src/boundary.h"

namespace stitch::c {
namespace {

fit::Dataset dataset_of(const stitch_columns& given) {
  const stitch_columns table = read_struct(&given, "the columns", offsetof(stitch_columns, borrow));
  const std::span names = listed(table.names, table.column_count, "the list of column names");
  const std::span values = listed(table.values, table.column_count, "the list of columns");
  std::vector<fit::Dataset::Column> columns;
  columns.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Array column = Array::view(listed(values[i], table.row_count, "a column"));
    columns.push_back(fit::Dataset::Column::of(text_of(names[i], "a column's name"),
                                               table.borrow != 0 ? column : column.owned()));
  }
  fit::Dataset rows(std::move(columns));
  if (table.weights == nullptr) return rows;
  return rows.with_weights({table.weights, table.weights + table.row_count});
}

std::span<const double> counts_of(const fit::Dataset& rows) {
  const std::span<const double> counts = rows.column("count");
  if (rows.names().size() > 1 || rows.is_weighted()) {
    throw fit::DataError("give the column 'count' alone and without weights, with a row per bin");
  }
  if (std::ranges::any_of(counts, [](double count) { return count < 0; })) {
    throw fit::DataError("a count is negative");
  }
  return counts;
}

void replace_data(fit::Model& model, const fit::Dataset& rows) {
  if (model.channels.size() != 1) {
    throw fit::ModelError(
        model.channels.empty()
            ? "a HistFactory model takes counts only when it is loaded; load it again"
            : "columns can replace the data of one channel, but the model has several");
  }
  const std::optional<fit::Histogram>& bins = model.channels[0].histogram;
  if (!bins) {
    model.loss.set_data(rows);
  } else if (rows.has_column("count")) {
    const std::span<const double> counts = counts_of(rows);
    model.loss.set_data(fit::Histogram(bins->axes(), std::vector(counts.begin(), counts.end())));
  } else {
    model.loss.set_data(fit::Histogram(bins->axes(), rows));
  }
  model.has_data = true;
}

/// A file in memory, as a HistFactory model takes its counts from the reader alone.
class CountsFile {
 public:
  CountsFile() = default;
  CountsFile(const CountsFile&) = delete;
  CountsFile& operator=(const CountsFile&) = delete;
  ~CountsFile() { close(descriptor_); }

  /// Returns the file's path.
  [[nodiscard]] std::string write(std::span<const double> counts) const {
    std::string path = fmt::format("/proc/self/fd/{}", descriptor_);
    if (!(std::ofstream(path) << fmt::format("count\n{}\n", fmt::join(counts, "\n"))
                              << std::flush)) {
      throw FileError("the counts cannot be written to a file in memory; give `data_file`");
    }
    return path;
  }

 private:
  int descriptor_ = memfd_create("counts", MFD_CLOEXEC);
};

}  // namespace

fit::Model read_with_columns(const std::string& path, fit::ModelOptions options,
                             const stitch_columns& columns) {
  const fit::Dataset rows = dataset_of(columns);
  // In a file without data, the names of the columns say which variables are observables.
  for (const std::string& name : rows.names()) options.data_options.columns[name] = name;
  fit::Model model = fit::read_model(path, options);
  const std::vector<fit::ChannelYields> channels = channel_yields(model.loss);
  if (channels.empty()) {
    replace_data(model, rows);
    return model;
  }

  const std::span<const double> counts = counts_of(rows);
  std::size_t bins = 0;
  for (const fit::ChannelYields& channel : channels) bins += channel.observed.counts().size();
  if (counts.size() != bins) {
    throw fit::DataError(
        fmt::format("there are {} counts for the model's {} bins", counts.size(), bins));
  }
  const CountsFile file;
  options.data = file.write(counts);
  return fit::read_model(path, options);
}

void replace_data(fit::Model& model, const stitch_columns& columns) {
  replace_data(model, dataset_of(columns));
}

}  // namespace stitch::c
