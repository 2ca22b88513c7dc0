#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/graph/error.h>
#include <stitch/nn/measures.h>
#include <stitch/nn/optimizer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace stitch::nn {

/// Arrays whose first axis counts the same examples. Views must last until `train` returns or, from
/// a BatchFunction, until its next call.
struct Examples {
  /// One for each input of the model, which computes in their types.
  std::vector<Array> inputs;
  std::vector<Array> targets;
  /// Finite numbers, [examples] or with more of the measures' leading axes: [examples, length]
  /// masks tokens. By default all are 1.
  std::optional<Array> weights;
};

/// The batch of a step, counted from 0. It depends on the arguments alone, and may be asked for a
/// step twice. `seed` is made from TrainOptions::seed and the step. Batches may differ in size.
using BatchFunction = std::function<Examples(std::int64_t step, std::uint64_t seed)>;

struct TrainInputs {
  /// Examples are shuffled anew for each epoch.
  std::variant<Examples, BatchFunction> train;
  /// Each evaluation covers all of them.
  std::optional<Examples> eval;
};

/// A row per evaluation. The columns are "step", "learning_rate", "train_loss" and "train_NAME" for
/// each metric, which are means since the row before, and with examples to evaluate, "eval_loss"
/// and "eval_NAME".
struct STITCH_API History {
  std::vector<std::string> columns;
  std::vector<std::vector<double>> rows;

  /// Throws Error if there is no such column.
  [[nodiscard]] std::vector<double> column(std::string_view name) const;
  [[nodiscard]] std::string to_csv() const;
  /// A panel for the loss, and one for each metric.
  [[nodiscard]] std::string to_svg() const;
};

struct TrainProgress {
  /// The number of steps taken.
  std::int64_t step = 0;
  /// Of the last batch.
  double loss = 0;
  /// Whether this step has added a row to the history.
  bool was_evaluated = false;
  const History& history;
};

/// Initial weights and state from a file. A run that resumes does not read it.
struct StartFrom {
  struct Part {
    /// A layer's or a variable's path in the new model, such as "Mlp/Dense_1".
    std::string path;
    /// Its path in the file, if that is another.
    std::string from;
  };

  /// A checkpoint, a stored graph, or the folder of another run.
  std::filesystem::path file;
  /// Empty means the whole model.
  std::vector<Part> parts;
};

struct TrainOptions {
  /// The limit of each count here, so that steps times batch_size fits in an int64.
  static constexpr std::int64_t kLargestCount = 2'000'000'000;

  /// In all, with those of earlier runs in the folder.
  std::int64_t steps = 1000;
  /// Over all ranks, and at most the number of examples. Evaluation uses it too.
  std::int64_t batch_size = 128;
  /// Decides the initial weights, the order of the examples, and dropout.
  std::uint64_t seed = 0;
  Measure loss = cross_entropy;
  std::vector<Metric> metrics;
  OptimizerOptions optimizer;

  /// Both also happen after the last step. By default each evaluation is followed by a checkpoint.
  std::int64_t eval_every = 100;
  std::optional<std::int64_t> checkpoint_every;
  /// The newest are kept, and the others deleted.
  std::int64_t checkpoints_kept = 2;
  std::optional<StartFrom> start_from;

  /// For the stored model. By default "input" and "output", or "input_0", "input_1" and so on.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// Lets the second axis of tokens (int64, two axes) and of sequences (three or more) vary,
  /// between batches and in the stored model.
  bool dynamic_length = false;

  /// Writes notes and evaluations to standard error, and a bar if that is a terminal.
  bool verbose = false;
  /// Called after each step. If it gives false, on any rank, that step is the last of this run.
  std::function<bool(const TrainProgress&)> progress;
  SessionOptions session;
  /// With several ranks `train` is collective. All give the same arguments and see the same folder;
  /// each computes its share of every batch, and the first writes.
  Communicator communicator;
};

struct TrainResult {
  /// The steps taken before this run, and by its end: fewer than asked for if it was stopped.
  std::int64_t first_step = 0;
  std::int64_t steps = 0;
  History history;
  /// The weights and state by path, as `Frozen` takes them.
  std::map<std::string, Array> values;
  /// The model in evaluation mode, with a dynamic batch, for `load_graph`.
  std::filesystem::path model_file;
  /// The paths of the variables that this run took from `start_from`.
  std::vector<std::string> taken;
  /// A sentence for each thing that a user should know, such as a setting that has changed.
  std::vector<std::string> notes;
};

/// A loss or a weight has become infinite or NaN. Earlier checkpoints are kept.
class STITCH_API Diverged : public RunError {
 public:
  using RunError::RunError;
};

/// Trains `model`, and writes checkpoint-STEP.stitch, model.stitch, history.csv and history.svg to
/// `output_dir`, which it makes if need be. If that holds a checkpoint, it resumes, and ends with
/// the bits of an unbroken run, however the last one ended.
///
/// Throws Diverged, and Error for bad options or examples. Throws FileError, and changes no file,
/// if another trainer is using the folder, or its checkpoint is damaged, has more steps than asked
/// for, or is of another model, loss, seed, batch size, kind of optimiser, metrics or examples.
STITCH_API TrainResult train(const std::filesystem::path& output_dir, const Layer& model,
                             const TrainInputs& inputs, const TrainOptions& options = {});

}  // namespace stitch::nn
