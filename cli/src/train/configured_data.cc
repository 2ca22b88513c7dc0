#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/npy.h>
#include <stitch/fit/table.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "cli/src/output.h"
#include "cli/src/train/configured.h"
#include "cli/src/train/idx_file.h"
#include "cli/src/words.h"
#include "support/tables/npy_header.h"
#include "support/text/text.h"

namespace stitch::cli {
namespace {

namespace fs = std::filesystem;

// Files are opened more than once, and by every rank.
fs::path data_file(const Setting& setting) {
  fs::path file = setting.path();
  std::error_code ignored;
  if (fs::is_regular_file(file, ignored)) return file;
  setting.fail(fmt::format("'{}' {}", file.string(),
                           fs::exists(file, ignored) ? "is no regular file" : "does not exist"));
}

template <class To, class From>
Array converted(const Array& array, const Setting& source) {
  const std::span<const From> values = array.values<From>();
  const auto unfit = std::ranges::find_if_not(values, [](double value) {
    if (std::is_floating_point_v<To>) return std::abs(value) <= std::numeric_limits<To>::max();
    return std::abs(value) <= 0x1p53 && value == std::trunc(value);
  });
  if (unfit != values.end()) {
    source.fail(fmt::format("example {}, counted from 0, holds {}, which is no finite {}",
                            (unfit - values.begin()) / (std::ssize(values) / array.shape()[0]),
                            *unfit, to_string(dtype_of<To>())));
  }
  if (std::is_same_v<To, From>) return array;
  Array result = Array::uninitialized(array.shape(), dtype_of<To>());
  std::ranges::copy(values, result.mutable_values<To>().begin());
  return result;
}

template <class To>
Array converted(const Array& array, const Setting& source) {
  if (array.dtype() == DType::kFloat32) return converted<To, float>(array, source);
  if (array.dtype() == DType::kInt64) return converted<To, std::int64_t>(array, source);
  if (array.dtype() == DType::kBool) return converted<To, bool>(array, source);
  return converted<To, double>(array, source);
}

Array as_type(const Array& array, DType dtype, const Setting& source) {
  if (array.shape().is_scalar() || array.size() == 0) source.fail("it holds no examples");
  if (dtype == DType::kFloat32) return converted<float>(array, source);
  return dtype == DType::kInt64 ? converted<std::int64_t>(array, source)
                                : converted<double>(array, source);
}

Array read_array(const Setting& setting, DType dtype) {
  const Array array = support::read_file(data_file(setting), [](support::FileBytes& file) {
    const bool is_npy = file.view(0, support::kNpyMagic.size()) == support::kNpyMagic;
    return is_npy ? fit::read_npy(file.name()) : read_idx(file);
  });
  return as_type(array, dtype, setting);
}

nn::Examples read_arrays(const Setting& set, const ConfiguredModel& model) {
  set.only({"file", "inputs", "targets", "weights"});
  nn::Examples examples{.inputs = {read_array(set.at("inputs"), model.input_type)}};
  if (set.find("targets") != nullptr || !model.predicts_inputs) {
    examples.targets = {read_array(set.at("targets"), DType::kFloat64)};
  }
  if (const Setting* weights = set.find("weights")) {
    examples.weights = read_array(*weights, DType::kFloat64);
  }
  return examples;
}

// The columns of a table, by their use.
struct Columns {
  std::vector<std::string> inputs;
  std::vector<std::string> targets;
  std::vector<std::string> weights;
};

fit::TableOptions table_options(const Setting& set) {
  fit::TableOptions options;
  if (const Setting* names = set.find("names")) options.names = names->texts();
  if (const Setting* separator = set.find("separator")) {
    options.separator = separator_of(separator->text());
  }
  if (const Setting* mark = set.find("decimal_mark")) {
    options.decimal_mark = mark->choice({".", ","}) == 0 ? '.' : ',';
  }
  set.read("drop_missing", options.drop_missing);
  return options;
}

// A column without a name, in a file with a header, is a row index such as pandas writes.
std::vector<std::string> other_columns(const Setting& set, const Columns& used) {
  const fit::TableOptions options = table_options(set);
  std::vector<std::string> names = options.names;
  if (names.empty()) names = fit::read_column_names(data_file(set.at("file")), options);
  std::set<std::string> taken = {""};
  for (const auto* list : {&used.targets, &used.weights}) {
    for (const std::string& name : *list) taken.insert(support::lower_case(name));
  }
  std::erase_if(names, [&](const auto& name) { return taken.contains(support::lower_case(name)); });
  if (names.empty()) set.fail("no named column is left for the inputs; give `names`");
  tell("note",
       support::as_utf8(fmt::format("the inputs are, in order: {}", fmt::join(names, ", "))));
  return names;
}

// Keys that `set` lacks keep their columns, so that evaluation reads those of training.
nn::Examples read_columns(const Setting& set, const ConfiguredModel& model, Columns& columns) {
  if (const Setting* given = set.find("weights")) columns.weights = {given->text()};
  if (set.find("targets") != nullptr || (columns.targets.empty() && !model.predicts_inputs)) {
    columns.targets = set.at("targets").texts();
  }
  if (const Setting* given = set.find("inputs")) columns.inputs = given->texts();
  if (columns.inputs.empty()) columns.inputs = other_columns(set, columns);

  std::vector<std::string> all;
  std::map<std::string_view, std::size_t> index_of;
  for (const auto* names : {&columns.inputs, &columns.targets, &columns.weights}) {
    for (const std::string& name : *names) {
      if (index_of.try_emplace(name, all.size()).second) all.push_back(name);
    }
  }
  const Setting& file = set.at("file");
  const fit::Table table = fit::read_table(data_file(file), all, table_options(set));
  if (table.rows_dropped > 0) {
    tell("note", fmt::format("{}: dropped {} rows with a missing value", file.path().string(),
                             table.rows_dropped));
  }
  const std::size_t count = table.columns[0].size();
  const auto side_by_side = [&](const std::vector<std::string>& names, DType dtype) {
    Array array = Array::uninitialized({count, names.size()});
    const std::span<double> values = array.mutable_values<double>();
    for (std::size_t j = 0; j < names.size(); ++j) {
      const auto& column = table.columns[index_of.at(names[j])];
      for (std::size_t i = 0; i < count; ++i) values[i * names.size() + j] = column[i];
    }
    return as_type(array, dtype, file);
  };
  nn::Examples examples{.inputs = {side_by_side(columns.inputs, model.input_type)}};
  if (!columns.targets.empty()) examples.targets = {side_by_side(columns.targets, DType::kFloat64)};
  if (!columns.weights.empty()) {
    examples.weights = side_by_side(columns.weights, DType::kFloat64).reshaped({count});
  }
  return examples;
}

}  // namespace

nn::TrainInputs configured_data(const Setting& table, const ConfiguredModel& model) {
  for (const Setting& set : table.only({"train", "eval"}).children) {
    set.only({"file", "inputs", "targets", "weights", "names", "separator", "decimal_mark",
              "drop_missing"});
  }
  Columns columns;
  const auto read = [&](const Setting& set) {
    nn::Examples examples =
        set.find("file") != nullptr ? read_columns(set, model, columns) : read_arrays(set, model);
    if (examples.targets.empty() && model.predicts_inputs) examples.targets = examples.inputs;
    return examples;
  };
  nn::TrainInputs inputs{.train = read(table.at("train"))};
  if (const Setting* set = table.find("eval")) inputs.eval = read(*set);
  return inputs;
}

}  // namespace stitch::cli
