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

/// How `stored` first differs from `wanted` in paths, types or shapes. Empty if it does not.
std::string difference(const ArraysByPath& stored, const ArraysByPath& wanted);

/// `stored`, with the local state of each place of a shared layer that it lacks.
ArraysByPath with_all_places(ArraysByPath stored, const ArraysByPath& wanted);

}  // namespace stitch::nn::detail
