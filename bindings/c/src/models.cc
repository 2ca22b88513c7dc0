#include "bindings/c/src/models.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/evaluate.h>
#include <stitch/fit/histfactory.h>
#include <stitch/fit/parameter_state.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstddef>
#include <fstream>

#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"

using namespace stitch;
using namespace stitch::c;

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

fit::ModelOptions file_options(const stitch_model_options& given) {
  fit::ModelOptions options{.data = text_or_empty(given.data_file),
                            .data_options = {.weight = text_or_empty(given.weight),
                                             .selection = text_or_empty(given.selection)},
                            .patch_name = text_or_empty(given.patch_name),
                            .measurement = text_or_empty(given.measurement),
                            .as_written = given.as_written != 0};
  if (given.conditional_count > 0) required(given.conditional, "`conditional`");
  for (const char* name : std::span(given.conditional, given.conditional_count)) {
    options.conditional.push_back(text_of(name, "a name in `conditional`"));
  }
  if (const std::string patch = text_or_empty(given.patch_file); !patch.empty()) {
    options.patches.emplace_back(patch);
  }
  const fit::DataOptions& data = options.data_options;
  if (options.data.empty() && !(data.weight.empty() && data.selection.empty())) {
    throw ArgumentError("`weight` and `selection` apply to `data_file`, which is not set");
  }
  if (!options.data.empty() && given.columns != nullptr) {
    throw ArgumentError("both `data_file` and `columns` are set; give one");
  }
  return options;
}

const fit::Parameter& parameter_at(const stitch_model* model, std::size_t index) {
  require_index(index, required(model, "the model").parameters.size());
  return model->parameters[index];
}

void require_within(const fit::Parameter& parameter, double value, double lower, double upper) {
  if (std::isfinite(value) && lower <= value && value <= upper) return;
  throw fit::ModelError(fmt::format("'{}' cannot be {}, as it must be finite and within [{}, {}]",
                                    parameter.name(), value, lower, upper));
}

std::vector<fit::Parameter> free_parameters(const stitch_model& model) {
  std::vector<fit::Parameter> parameters = model.parameters;
  std::erase_if(parameters, std::mem_fn(&fit::Parameter::is_fixed));
  return parameters;
}

}  // namespace

const fit::Loss& c::loss_of(const stitch_model* model) {
  if (!required(model, "the model").model.has_data) {
    throw fit::DataError("the model has no data; give it a data file or columns");
  }
  return model->model.loss;
}

std::string c::as_lines(const std::vector<std::string>& sentences) {
  std::string text;
  for (const std::string& sentence : sentences) text += sentence + '\n';
  return text;
}

stitch_status stitch_model_load(const char* path, const stitch_model_options* options,
                                stitch_model** model) {
  return making(__func__, model, [&] {
    const stitch_model_options given =
        read_struct(options, "the model's options", offsetof(stitch_model_options, conditional));
    const std::string file = text_of(path, "the path");
    fit::Model read = given.columns == nullptr
                          ? fit::read_model(file, file_options(given))
                          : read_with_columns(file, file_options(given), *given.columns);
    if (read.rows) read.notes.push_back(to_string(*read.rows));
    return new stitch_model{read, read.loss.parameters(), as_lines(read.notes),
                            session_options_from(given.session)};
  });
}

void stitch_model_free(stitch_model* model) { delete model; }

stitch_status stitch_model_set_data(stitch_model* model, const stitch_columns* columns) {
  return guarded(__func__, [&] {
    const stitch_columns& given = required(columns, "the columns");
    fit::Model& target = required(model, "the model").model;
    replace_data(target, dataset_of(given));
  });
}

stitch_status stitch_model_summarize(const stitch_model* model, stitch_model_summary* summary) {
  return guarded(__func__, [&] {
    write_struct({.parameter_count = required(model, "the model").parameters.size(),
                  .free_count = free_parameters(*model).size(),
                  .events = model->model.loss.event_count(),
                  .notes = model->notes.c_str()},
                 summary, "the summary");
  });
}

stitch_status stitch_model_find(const stitch_model* model, const char* name, size_t* index) {
  return making(__func__, index, [&] {
    const std::vector<fit::Parameter>& parameters = required(model, "the model").parameters;
    const auto found =
        std::ranges::find(parameters, text_of(name, "the name"), &fit::Parameter::name);
    if (found == parameters.end()) {
      throw fit::ModelError(
          fmt::format("the model has no parameter '{}'; `stitch inspect` lists them", name));
    }
    return static_cast<std::size_t>(found - parameters.begin());
  });
}

stitch_status stitch_model_get(const stitch_model* model, size_t index,
                               stitch_parameter* parameter) {
  return guarded(__func__, [&] {
    const fit::Parameter& own = parameter_at(model, index);
    write_struct({.name = own.name().c_str(),
                  .value = own.value(),
                  .lower = own.lower(),
                  .upper = own.upper(),
                  .is_fixed = own.is_fixed() ? 1 : 0,
                  .error = NAN,
                  .interval_lower = NAN,
                  .interval_upper = NAN},
                 parameter, "the parameter");
  });
}

stitch_status stitch_model_set(stitch_model* model, size_t index,
                               const stitch_parameter* parameter) {
  return guarded(__func__, [&] {
    const fit::Parameter& own = parameter_at(model, index);
    const stitch_parameter given =
        read_struct(&required(parameter, "the parameter"), "the parameter");
    if (given.lower == own.lower() && given.upper == own.upper()) {
      // Limits that are only handed back are not written ones.
      const fit::Range hard = fit::detail::hidden_state(own).hard_limits;
      require_within(own, given.value, hard.lower, hard.upper);
      own.set_value(given.value);
    } else {
      require_within(own, given.value, given.lower, given.upper);
      // The old value may lie outside the new limits, and the new value outside the old ones.
      own.set_limits(-fit::kInfinity, fit::kInfinity);
      own.set_value(given.value);
      own.set_limits(given.lower, given.upper);
    }
    if (given.is_fixed != 0) return own.fix();
    own.release();
  });
}

stitch_status stitch_model_evaluate(stitch_model* model, const double* point, size_t count,
                                    double* loss, double* gradient, double* hessian) {
  return guarded(__func__, [&] {
    const fit::Loss& function = loss_of(model);
    const std::vector<fit::Parameter> parameters = free_parameters(*model);
    const bool has_arrays = point != nullptr || gradient != nullptr || hessian != nullptr;
    if (has_arrays && count != parameters.size()) {
      throw ArgumentError(fmt::format("the count is {}, but the model has {} free parameters",
                                      count, parameters.size()));
    }
    std::vector<double> values(parameters.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = point != nullptr ? point[i] : parameters[i].value();
      const fit::Range hard = fit::detail::hidden_state(parameters[i]).hard_limits;
      require_within(parameters[i], values[i], hard.lower, hard.upper);
    }
    const int order = hessian != nullptr ? 2 : gradient != nullptr ? 1 : 0;
    const fit::LossAtPoint found =
        fit::evaluate(function, values, {.order = order, .session = model->session});
    if (loss != nullptr) *loss = found.value;
    if (gradient != nullptr) std::ranges::copy(found.gradient, gradient);
    if (hessian != nullptr) std::ranges::copy(found.hessian, hessian);
  });
}
