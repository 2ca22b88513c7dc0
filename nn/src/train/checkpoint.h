#pragma once

#include <stitch/executor/session.h>
#include <stitch/nn/train.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace stitch::nn::detail {

using ArraysByPath = std::map<std::string, Array>;
using Settings = std::map<std::string, std::string>;

/// What a checkpoint records of a run. The examples are given by their fingerprints.
Settings settings_of(const TrainOptions& options, const std::string& train_examples,
                     const std::optional<std::string>& eval_examples);

struct SettingChange {
  std::string text;
  bool can_resume = false;
};

std::vector<SettingChange> changes_between(const Settings& before, const Settings& now);

/// All variables of the session's graph.
ArraysByPath variables_in(const Session& session);

/// All that a run needs to go on. It is one file, so that no crash can leave parts of two.
struct Checkpoint {
  std::int64_t step = 0;
  /// Of the model and the optimiser.
  ArraysByPath variables;
  Settings settings;
  /// The rows of the history, end to end.
  std::vector<double> history;
  /// The sums for the history's next row.
  std::vector<double> totals;
  double learning_rate = 0;
  /// What the model and the loss give for a few examples, to tell whether they have changed.
  std::vector<std::vector<double>> answers;
};

void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint);
/// Throws FileError.
Checkpoint read_checkpoint(const std::filesystem::path& file);

/// The values that `start` gives to some of the variables of `model`. Throws FileError unless all
/// that it asks for are there, and fit.
ArraysByPath read_start(const StartFrom& start, const ArraysByPath& model);

/// Gives `stored` the local state of each place of a shared layer that it lacks. Returns how it
/// then first differs from `wanted` in paths, types or shapes, which is empty if it does not.
std::string adapt_to(ArraysByPath& stored, const ArraysByPath& wanted);

}  // namespace stitch::nn::detail
