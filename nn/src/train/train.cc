#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/nn/train.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "nn/src/train/examples.h"
#include "nn/src/train/learner.h"
#include "nn/src/train/run_folder.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"
#include "support/progress/progress_bar.h"

namespace stitch::nn {
namespace detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kProbeExamples = 16;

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

std::vector<std::string> columns_for(const TrainOptions& options, bool has_eval) {
  std::vector<std::string> columns = {"step", "learning_rate"};
  for (const std::string prefix : {"train_", "eval_"}) {
    columns.push_back(prefix + "loss");
    for (const Metric& metric : options.metrics) columns.push_back(prefix + metric.name);
    if (!has_eval) break;
  }
  return columns;
}

std::string last_row_of(const History& history) {
  const std::vector<double>& row = history.rows.back();
  std::string line = fmt::format("step {}", row[0]);
  for (std::size_t i = 2; i < row.size(); ++i) {
    line += fmt::format("  {} {:#.4g}", history.columns[i], row[i]);
  }
  return line;
}

// Loose enough for float32 on another kind of CPU, or in another version of the engine.
bool are_alike(const std::vector<double>& a, const std::vector<double>& b) {
  double largest = 0;
  for (const double value : a)
    largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  return std::ranges::equal(a, b, [&](double x, double y) {
    return std::abs(x - y) <= 1e-3 * largest + 1e-5 || (!std::isfinite(x) && !std::isfinite(y));
  });
}

// Every rank has one, and all go through the same calls. Only the first has the folder.
class Trainer {
 public:
  Trainer(fs::path output_dir, const Layer& model, const TrainInputs& inputs,
          const TrainOptions& options)
      : output_dir_(std::move(output_dir)),
        options_(options),
        ranks_(options.communicator),
        batches_(inputs, options),
        probe_(copy_of(part_of(batches_.at(0), 0, kProbeExamples))),
        learner_(model, probe_, batches_.fixed_size(), options) {
    if (options.verbose && ranks_.rank() == 0) bar_.emplace("training");
    if (inputs.eval) {
      eval_ = checked_set(*inputs.eval, "the examples to evaluate");
      learner_.require_fit(*eval_);
    }
    settings_ = settings_of(options, batches_.fingerprint(),
                            eval_ ? std::optional(fingerprint_of(*eval_)) : std::nullopt);
    result_.history.columns = columns_for(options, eval_.has_value());
    result_.model_file = output_dir_ / kModelFile;
  }

  TrainResult run() {
    require_same_on_all_ranks();
    double newest = 0;
    ranks_.sum({&newest, 1}, {.purpose = "opening the folder", .fill = [&] {
                                if (ranks_.rank() > 0) return;
                                const auto steps = folder_.emplace(output_dir_).checkpoints();
                                if (!steps.empty()) newest = static_cast<double>(steps.back());
                              }});
    // Nothing is lost by replacing a checkpoint of step 0, so a run with other settings may do so.
    newest > 0 ? resume(static_cast<std::int64_t>(newest)) : start();
    result_.first_step = step_;

    while (step_ < options_.steps && take_step()) {
      const std::int64_t period = options_.checkpoint_every.value_or(options_.eval_every);
      if (step_ % period == 0 && step_ < options_.steps) save();
    }
    if (!has_row()) add_row(/*is_regular=*/false);
    save();
    result_.steps = step_;
    result_.values = learner_.model_variables();
    return std::move(result_);
  }

 private:
  void require_same_on_all_ranks() const {
    Settings shared = settings_;
    shared.erase("start_from");  // A path may differ from machine to machine.
    const std::string text = fmt::format("{} {} {} {}", shared, options_.steps, options_.eval_every,
                                         options_.checkpoint_every.value_or(0));
    ranks_.sum({}, {.purpose = "comparing the options and the examples of training",
                    .agreed = std::as_bytes(std::span(text))});
  }

  void note(const std::string& text) {
    result_.notes.push_back(text);
    if (bar_) bar_->print(text);
  }

  void start() {
    if (const std::optional<StartFrom>& from = options_.start_from) {
      const ArraysByPath model = learner_.model_variables();
      const ArraysByPath taken = read_start(*from, model);
      learner_.set(taken);
      for (const auto& [path, array] : taken) result_.taken.push_back(path);
      note(fmt::format("took {} of {} variables from '{}': {}", taken.size(), model.size(),
                       from->file.string(), fmt::join(result_.taken, ", ")));
    }
    const Checkpoint first = good_checkpoint();
    on_first_rank([&] { write_checkpoint(output_dir_ / checkpoint_name(step_), first); });
  }

  void resume(std::int64_t step) {
    const fs::path file = output_dir_ / checkpoint_name(step);
    Checkpoint stored = read_whole(file, step);
    const auto refuse = [&](std::string_view reason) {
      throw FileError(fmt::format(
          "cannot resume from '{}': {}; change that back, or train in another folder, where "
          "start_from can take these weights",
          file.string(), reason));
    };
    const std::vector<SettingChange> changes = changes_between(stored.settings, settings_);
    for (const SettingChange& change : changes) {
      if (!change.can_resume) refuse(change.text);
    }
    if (step > options_.steps) refuse(fmt::format("steps has fallen to {}", options_.steps));
    const std::string mismatch = adapt_to(stored.variables, learner_.variables());
    if (!mismatch.empty()) refuse("the model has changed: " + mismatch);
    const auto width = std::ssize(result_.history.columns);
    if (std::ssize(stored.history) % width != 0) refuse("its history has other columns");
    learner_.set(stored.variables);
    if (!std::ranges::equal(stored.answers, learner_.answers(probe_), are_alike)) {
      refuse("the model or the loss has changed: the same weights now give other results");
    }

    step_ = step;
    saved_step_ = step;
    was_loss_finite_ = is_finite(Array::view(stored.answers[0]));
    totals_ = stored.totals;
    learning_rate_ = stored.learning_rate;
    for (auto row = stored.history.begin(); row != stored.history.end(); row += width) {
      result_.history.rows.emplace_back(row, row + width);
    }
    regular_rows_ = result_.history.rows.size();
    note(step < options_.steps ? fmt::format("resuming after step {}", step)
                               : fmt::format("all {} steps were taken before", step));
    for (const SettingChange& change : changes) note(change.text);
  }

  [[nodiscard]] static Checkpoint read_whole(const fs::path& file, std::int64_t step) {
    try {
      Checkpoint stored = read_checkpoint(file);
      if (stored.step == step) return stored;
      throw FileError(fmt::format("'{}' holds step {}", file.string(), stored.step));
    } catch (const FileError& error) {
      throw FileError(fmt::format(
          "cannot resume: {}; move that file away to resume from the checkpoint before it",
          error.what()));
    }
  }

  // Gives whether to go on.
  bool take_step() {
    const Examples batch = without_weightless(batches_.at(step_), ranks_.size());
    learner_.require_fit(batch);
    const Learner::Step taken = learner_.learn(batch);
    ++step_;
    if (!std::isfinite(taken.totals[1])) diverge("the loss", batch);
    add_to(totals_, taken.totals);
    learning_rate_ = taken.learning_rate;

    const double loss = taken.totals[1] / taken.totals[0];
    if (bar_) bar_->update(step_, options_.steps, fmt::format("loss {:#.4g}", loss));
    const bool is_regular = step_ % options_.eval_every == 0;
    if (is_regular || step_ == options_.steps) add_row(is_regular);
    const TrainProgress progress{step_, loss, has_row(), result_.history};
    double stops = options_.progress && !options_.progress(progress) ? 1 : 0;
    ranks_.sum({&stops, 1}, {.purpose = "asking whether training goes on"});
    return stops == 0;
  }

  // The batch before is checked too: a NaN input of weight 0 leaves its own step's loss finite, but
  // makes the gradient NaN, and with it the next step's loss.
  bool was_fed_finite_numbers(const Examples& batch) {
    bool was = std::ranges::all_of(arrays_of(batch), is_finite);
    for (std::int64_t step = std::max<std::int64_t>(step_ - 2, 0); was && step < step_; ++step)
      was = std::ranges::all_of(arrays_of(batches_.at(step)), is_finite);
    return was;
  }

  [[noreturn]] void diverge(std::string_view what, const Examples& batch) {
    const char* advice = step_ > 1
                             ? "try a lower learning_rate, or clip_norm"
                             : "check the scale of the inputs, the loss and the learning_rate";
    if (!was_fed_finite_numbers(batch)) {
      advice =
          "the examples hold a number that is not finite: remove it, or give its example a weight "
          "of 0";
    }
    const std::string kept =
        saved_step_ ? fmt::format(". The checkpoint of step {} is kept", *saved_step_) : "";
    throw Diverged(
        fmt::format("train: {} is not finite at step {}; {}{}", what, step_, advice, kept));
  }

  [[nodiscard]] bool has_row() const {
    return !result_.history.rows.empty() && result_.history.rows.back()[0] == step_;
  }

  // A regular row is one at a multiple of eval_every. The extra row after the last step stays out
  // of the checkpoint and resets no sums, so that a resumed run has the history of an unbroken one.
  void add_row(bool is_regular) {
    std::vector<double> row = {static_cast<double>(step_), learning_rate_};
    const auto add_means = [&](Totals totals) {
      totals.resize(options_.metrics.size() + 2);
      for (std::size_t i = 1; i < totals.size(); ++i) row.push_back(totals[i] / totals[0]);
    };
    add_means(totals_);
    if (eval_) add_means(learner_.evaluate(*eval_));
    result_.history.rows.push_back(std::move(row));
    if (bar_) bar_->print(last_row_of(result_.history));
    if (!is_regular) return;
    ++regular_rows_;
    totals_.clear();
  }

  // A step's loss is computed before its update, so the updated weights are checked here.
  Checkpoint good_checkpoint() {
    Checkpoint now{.step = step_,
                   .variables = learner_.variables(),
                   .settings = settings_,
                   .totals = totals_,
                   .learning_rate = learning_rate_,
                   .answers = learner_.answers(probe_)};
    // A user's loss may have no value for so few examples, whatever the weights.
    const bool is_loss_finite = is_finite(Array::view(now.answers[0]));
    if (std::exchange(was_loss_finite_, is_loss_finite) && !is_loss_finite)
      diverge("the loss", probe_);
    for (const auto& [path, array] : now.variables) {
      if (!is_finite(array)) diverge("'" + path + "'", probe_);
    }
    for (const std::vector<double>& row : std::span(result_.history.rows).first(regular_rows_)) {
      now.history.insert(now.history.end(), row.begin(), row.end());
    }
    return now;
  }

  // The checkpoint comes last: once it is there, so is all that belongs to its step.
  void save() {
    const Checkpoint now = good_checkpoint();
    on_first_rank([&] {
      learner_.save_model(output_dir_ / kModelFile);
      support::write_file<FileError>(output_dir_ / kHistoryFile, {result_.history.to_csv()});
      support::write_file<FileError>(output_dir_ / kPlotFile, {result_.history.to_svg()});
      if (saved_step_ != step_) write_checkpoint(output_dir_ / checkpoint_name(step_), now);
      folder_->keep_checkpoints(options_.checkpoints_kept);
    });
  }

  void on_first_rank(const std::function<void()>& save_files) {
    ranks_.sum({}, {.purpose = "saving", .fill = folder_ ? save_files : nullptr});
    saved_step_ = step_;
  }

  fs::path output_dir_;
  const TrainOptions& options_;
  const Communicator& ranks_;
  Batches batches_;
  Examples probe_;
  std::optional<Examples> eval_;
  Learner learner_;
  std::optional<support::ProgressBar> bar_;
  Settings settings_;
  std::optional<RunFolder> folder_;

  std::int64_t step_ = 0;
  std::optional<std::int64_t> saved_step_;
  bool was_loss_finite_ = false;  // For probe_, at the last checkpoint.
  Totals totals_;                 // Since the last regular row.
  double learning_rate_ = 0;
  std::size_t regular_rows_ = 0;
  TrainResult result_;
};

}  // namespace
}  // namespace detail

TrainResult train(const std::filesystem::path& output_dir, const Layer& model,
                  const TrainInputs& inputs, const TrainOptions& options) {
  const support::StandardFloatMode float_mode;
  TrainResult result;
  options.communicator.together([&] {
    detail::require_in_range(options);
    result = detail::Trainer(output_dir, model, inputs, options).run();
  });
  return result;
}

}  // namespace stitch::nn
