#include "nn/src/train/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace stitch::nn::detail {
namespace {

// A run cannot resume if one of these has changed: they decide the order of the examples, the form
// of the optimiser's state, or the history's columns.
constexpr auto kFixed = std::to_array<std::string_view>(
    {"seed", "batch_size", "optimizer", "metrics", "evaluation", "training examples"});

std::string text_of(std::optional<double> number) {
  return number ? fmt::format("{}", *number) : "not given";
}

}  // namespace

void require_in_range(const TrainOptions& options) {
  for (const auto& [name, value] : {std::pair("steps", options.steps),
                                    {"batch_size", options.batch_size},
                                    {"eval_every", options.eval_every},
                                    {"checkpoint_every", options.checkpoint_every.value_or(1)},
                                    {"checkpoints_kept", options.checkpoints_kept}}) {
    if (value >= 1 && value <= TrainOptions::kLargestCount) continue;
    throw Error(
        fmt::format("train: {} is {}; give 1 to {}", name, value, TrainOptions::kLargestCount));
  }
  if (!options.loss) throw Error("train: the loss is empty; give one, such as squared_error");
  std::set<std::string> names = {"", "loss"};
  for (const auto& [name, measure] : options.metrics) {
    if (measure && names.insert(name).second) continue;
    throw Error(fmt::format(
        "train: the metric '{}' needs a function, and a name of its own other than 'loss'", name));
  }
}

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

}  // namespace stitch::nn::detail
