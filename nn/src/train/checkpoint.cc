#include "nn/src/train/checkpoint.h"

#include <fmt/core.h>
#include <stitch/frontend/stored_graph.h>

#include <algorithm>
#include <array>
#include <set>

#include "nn/src/checks.h"
#include "nn/src/train/run_folder.h"
#include "support/host/local_state.h"
#include "support/text/suggestion.h"

// A checkpoint is a stored graph of variables alone. Those of the trainer start with "trainer/".

namespace stitch::nn::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kFormat = 1;
constexpr std::string_view kSettingPrefix = "trainer/settings/";

// A run cannot resume if one of these has changed: they decide the order of the examples, the form
// of the optimiser's state, or the history's columns.
constexpr auto kFixed = std::to_array<std::string_view>(
    {"seed", "batch_size", "optimizer", "metrics", "evaluation", "training examples"});

std::string text_of(std::optional<double> number) {
  return number ? fmt::format("{}", *number) : "not given";
}

std::string answer_name(std::size_t index) { return fmt::format("trainer/answers/{}", index); }

// Unlike load_graph, this needs no callbacks.
ArraysByPath read_variables(const fs::path& file) {
  Graph graph;
  for (const auto& [name, dtype, shape] : inspect_graph(file).variables) {
    graph.variable(name, Array::zeros(shape, dtype));
  }
  Session session(graph);
  restore_variables(file, session);
  return variables_in(session);
}

std::string_view without_slash(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

// "Mlp/Dense" does not cover "Mlp/Dense_1/bias".
bool covers(std::string_view part, std::string_view path) {
  return part.empty() || path == part || (path.starts_with(part) && path[part.size()] == '/');
}

std::string nearest_path(std::string_view unknown, const ArraysByPath& arrays) {
  std::set<std::string_view> paths;
  for (const auto& entry : arrays) {
    const std::string_view path = entry.first;
    if (covers("trainer", path) || covers("optimizer", path)) continue;
    paths.insert(path);
    for (auto end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
      paths.insert(path.substr(0, end));
    }
  }
  return paths.empty() ? "it has none"
                       : support::suggestion(unknown, std::vector(paths.begin(), paths.end()));
}

}  // namespace

// Checkpoints hold these keys and texts, so a change of wording would refuse to resume older runs.
Settings settings_of(const TrainOptions& options, const std::string& train_examples,
                     const std::optional<std::string>& eval_examples) {
  std::string metrics;
  for (const Metric& metric : options.metrics) {
    metrics += fmt::format("{}'{}'", metrics.empty() ? "" : ", ", metric.name);
  }
  const OptimizerOptions& optimizer = options.optimizer;
  return {{"seed", std::to_string(options.seed)},
          {"batch_size", std::to_string(options.batch_size)},
          {"optimizer", optimizer.name},
          {"metrics", "[" + metrics + "]"},
          {"evaluation", eval_examples ? "on" : "off"},
          {"training examples", train_examples},
          {"evaluation examples", eval_examples.value_or("none")},
          {"ranks", std::to_string(options.communicator.size())},
          {"start_from", options.start_from ? options.start_from->file.string() : "not given"},
          {"learning_rate", text_of(optimizer.learning_rate)},
          {"momentum", text_of(optimizer.momentum)},
          {"decay", text_of(optimizer.decay)},
          {"epsilon", text_of(optimizer.epsilon)},
          {"weight_decay", text_of(optimizer.weight_decay)},
          {"clip_value", text_of(optimizer.clip_value)},
          {"clip_norm", text_of(optimizer.clip_norm)}};
}

std::vector<SettingChange> changes_between(const Settings& before, const Settings& now) {
  std::vector<SettingChange> changes;
  for (const auto& [key, value] : now) {
    const auto old = before.find(key);
    if (old == before.end() || old->second == value) continue;
    changes.push_back({fmt::format("{} changed from {} to {}", key, old->second, value),
                       std::ranges::count(kFixed, key) == 0});
    if (key == "start_from") changes.back().text += ", but a run that resumes does not read it";
  }
  return changes;
}

ArraysByPath variables_in(const Session& session) {
  ArraysByPath arrays;
  for (const Variable& one : session.graph().variables()) arrays[one.name()] = session.get(one);
  return arrays;
}

void write_checkpoint(const fs::path& file, const Checkpoint& checkpoint) {
  Graph graph;
  graph.variable("trainer/format", Array::scalar(kFormat));
  graph.variable("trainer/step", Array::scalar(checkpoint.step));
  graph.variable("trainer/history", Array::copy(checkpoint.history));
  graph.variable("trainer/totals", Array::copy(checkpoint.totals));
  graph.variable("trainer/learning_rate", checkpoint.learning_rate);
  for (std::size_t i = 0; i < checkpoint.answers.size(); ++i) {
    graph.variable(answer_name(i), Array::copy(checkpoint.answers[i]));
  }
  for (const auto& [key, text] : checkpoint.settings) {
    std::vector<std::int64_t> bytes;
    for (const unsigned char byte : text) bytes.push_back(byte);
    graph.variable(std::string(kSettingPrefix) + key, Array::copy(bytes));
  }
  for (const auto& [path, array] : checkpoint.variables) {
    if (covers("trainer", path)) {
      throw Error(fmt::format(
          "train: checkpoints keep the path '{}' for the trainer; give the model another name",
          path));
    }
    graph.variable(path, array);
  }
  save_graph(file, graph);
}

Checkpoint read_checkpoint(const fs::path& file) {
  ArraysByPath arrays = read_variables(file);
  const auto take = [&]<class T>(const std::string& name, T /*type*/, int rank) {
    const auto entry = arrays.extract(name);
    if (entry.empty() || entry.mapped().dtype() != dtype_of<T>() ||
        entry.mapped().shape().rank() != rank) {
      throw FileError(fmt::format("'{}' is no checkpoint: it lacks {}", file.string(), name));
    }
    const std::span<const T> values = entry.mapped().template values<T>();
    return std::vector(values.begin(), values.end());
  };
  if (const std::int64_t format = take("trainer/format", kFormat, 0)[0]; format != kFormat) {
    throw FileError(
        fmt::format("'{}' is a checkpoint of format version {}, but this stitch reads up to {}; "
                    "use a newer one",
                    file.string(), format, kFormat));
  }
  Checkpoint checkpoint{.step = take("trainer/step", std::int64_t{}, 0)[0],
                        .history = take("trainer/history", 0.0, 1),
                        .totals = take("trainer/totals", 0.0, 1),
                        .learning_rate = take("trainer/learning_rate", 0.0, 0)[0]};
  for (std::size_t i = 0; arrays.contains(answer_name(i)); ++i) {
    checkpoint.answers.push_back(take(answer_name(i), 0.0, 1));
  }
  for (const auto& [name, array] : ArraysByPath(arrays)) {
    if (!name.starts_with(kSettingPrefix)) continue;
    const std::vector<std::int64_t> bytes = take(name, std::int64_t{}, 1);
    checkpoint.settings[name.substr(kSettingPrefix.size())].assign(bytes.begin(), bytes.end());
  }
  checkpoint.variables = std::move(arrays);
  return checkpoint;
}

ArraysByPath read_start(const StartFrom& start, const ArraysByPath& model) {
  std::error_code ignored;
  const fs::path file =
      fs::is_directory(start.file, ignored) ? start.file / kModelFile : start.file;
  const auto fail = [&](std::string_view reason) {
    throw FileError(fmt::format("cannot start from '{}': {}", file.string(), reason));
  };
  const ArraysByPath stored = read_variables(file);
  ArraysByPath taken;
  for (const StartFrom::Part& part :
       start.parts.empty() ? std::vector<StartFrom::Part>(1) : start.parts) {
    const std::string_view prefix = without_slash(part.path);
    const std::string from(part.from.empty() ? prefix : without_slash(part.from));
    bool is_found = false;
    for (const auto& [path, wanted] : model) {
      if (!covers(prefix, path)) continue;
      is_found = true;
      const std::string source =
          from + (prefix.empty() && !from.empty() ? "/" : "") + path.substr(prefix.size());
      const auto found = support::find_for_place(stored, source);
      if (found == stored.end()) {
        fail(fmt::format("it has no '{}'; {}", source, nearest_path(source, stored)));
      }
      if (type_of(found->second) != type_of(wanted)) {
        fail(fmt::format("its '{}' is {}, but the model needs {}; list only the parts that fit",
                         source, type_of(found->second), type_of(wanted)));
      }
      taken[path] = found->second;
    }
    if (is_found) continue;
    fail(fmt::format("the model has no weights at '{}'; {}", prefix, nearest_path(prefix, model)));
  }
  return taken;
}

std::string adapt_to(ArraysByPath& stored, const ArraysByPath& wanted) {
  for (const auto& [path, array] : wanted) {
    const auto found = support::find_for_place(stored, path);
    if (found == stored.end()) return fmt::format("it has no '{}'", path);
    stored.try_emplace(path, found->second);
    if (type_of(found->second) == type_of(array)) continue;
    return fmt::format("its '{}' is {}, not {}", path, type_of(found->second), type_of(array));
  }
  for (const auto& [path, array] : stored) {
    if (!wanted.contains(path)) return fmt::format("it also has '{}'", path);
  }
  return "";
}

}  // namespace stitch::nn::detail
