#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/src/commands.h"
#include "cli/src/interrupts.h"
#include "cli/src/output.h"
#include "cli/src/train/configured.h"

namespace stitch::cli {
namespace {

namespace fs = std::filesystem;

nn::Metric measure_of(const Setting& name, const Names& choices) {
  constexpr std::array kMeasures = {nn::cross_entropy, nn::squared_error, nn::accuracy};
  return {name.text(), kMeasures[name.choice(choices)]};
}

void read_train_table(const Setting& table, nn::TrainOptions& options) {
  constexpr std::int64_t kMost = nn::TrainOptions::kLargestCount;
  table.only({"output", "steps", "batch_size", "seed", "loss", "metrics", "eval_every",
              "checkpoint_every", "checkpoints_kept", "dynamic_length"});
  table.read("steps", options.steps, 1, kMost);
  table.read("batch_size", options.batch_size, 1, kMost);
  table.read("eval_every", options.eval_every, 1, kMost);
  table.read("checkpoints_kept", options.checkpoints_kept, 1, kMost);
  table.read("dynamic_length", options.dynamic_length);
  if (const Setting* period = table.find("checkpoint_every")) {
    options.checkpoint_every = period->whole(1, kMost);
  }
  if (const Setting* seed = table.find("seed")) {
    options.seed = seed->whole(0, std::numeric_limits<std::int64_t>::max());
  }
  if (const Setting* loss = table.find("loss")) {
    options.loss = measure_of(*loss, {"cross_entropy", "squared_error"}).measure;
    if (loss->text() != "cross_entropy") options.metrics.clear();
  }
  if (const Setting* metrics = table.find("metrics")) {
    options.metrics.clear();
    for (const Setting& name : metrics->items()) {
      options.metrics.push_back(measure_of(name, {"cross_entropy", "squared_error", "accuracy"}));
    }
  }
}

nn::OptimizerOptions optimizer_of(const Setting& table, std::int64_t steps) {
  nn::OptionTable entries;
  const Setting* schedule = table.find("schedule");
  if (schedule != nullptr && (schedule->text() == "cosine" || schedule->text() == "linear")) {
    // The decay ends with the run, but must end after the warm-up even if a short trial does not.
    const Setting* warmup = table.find("warmup_steps");
    entries["decay_steps"] = std::max(static_cast<double>(steps),
                                      warmup != nullptr ? std::floor(warmup->number()) + 1 : 0);
  }
  for (const Setting& entry : table.children) {
    if (std::holds_alternative<std::string>(entry.value)) {
      entries[entry.key] = entry.text();
    } else {
      entries[entry.key] = entry.number();
    }
  }
  try {
    nn::OptimizerOptions options = nn::optimizer_options(entries);
    const nn::Optimizer range_check(Graph(), options);
    return options;
  } catch (const Error& error) {
    // The message names the key or the value that is at fault.
    const std::string_view message = error.what();
    const Setting* culprit = &table;
    for (const Setting& entry : table.children) {
      const auto named =
          std::min(message.find(entry.key), message.find("'" + entry.spelling + "'"));
      if (named < message.find(';')) culprit = &entry;
    }
    throw SettingError(fmt::format("{}: {}", culprit->place, message));
  }
}

nn::StartFrom start_of(const Setting& table) {
  nn::StartFrom start{.file = table.only({"file", "parts"}).at("file").path()};
  const Setting* parts = table.find("parts");
  if (parts == nullptr) return start;
  for (const Setting& part : parts->items()) {
    if (part.kind != Setting::Kind::kTable) {
      start.parts.push_back({part.text()});
    } else {
      start.parts.push_back(
          {part.only({"path", "from"}).at("path").text(), part.at("from").text()});
    }
  }
  return start;
}

std::string table_of(const nn::TrainResult& result) {
  const nn::History& history = result.history;
  std::string text = fmt::format("{:<20} {}\n", "steps", result.steps);
  for (std::size_t i = 2; i < history.columns.size(); ++i) {
    text += fmt::format("{:<20} {:.6g}\n", history.columns[i], history.rows.back()[i]);
  }
  return text + fmt::format("{:<20} {}\n", "model", result.model_file.string());
}

// The last row of the history, without the others.
std::string to_json(const nn::TrainResult& result, bool was_interrupted) {
  Json metrics;
  for (std::size_t i = 1; i < result.history.columns.size(); ++i) {
    metrics[result.history.columns[i]] = result.history.rows.back()[i];
  }
  return text_of({{"steps", result.steps},
                  {"first_step", result.first_step},
                  {"interrupted", was_interrupted},
                  {"metrics", metrics},
                  {"model_file", result.model_file.string()},
                  {"taken", result.taken},
                  {"notes", result.notes}});
}

}  // namespace

ExitStatus train_command(const Arguments& arguments) {
  const Setting settings = read_settings(arguments.file, arguments.changes.set);
  settings.only({"model", "data", "optimizer", "train", "start_from"});
  const ConfiguredModel model = configured_model(settings.at("model"));
  nn::TrainOptions options{.metrics = {{"accuracy", nn::accuracy}},
                           .dynamic_length = model.takes_any_length,
                           .verbose = true,
                           .progress = [](const nn::TrainProgress&) { return !is_interrupted(); },
                           .session = arguments.fit.session,
                           .communicator = arguments.model.communicator};
  fs::path folder = "runs" / fs::path(arguments.file).stem();
  if (const Setting* table = settings.find("train")) {
    read_train_table(*table, options);
    if (const Setting* output = table->find("output")) folder = output->path();
  }
  if (!arguments.output_folder.empty()) folder = arguments.output_folder;
  if (const Setting* table = settings.find("optimizer")) {
    options.optimizer = optimizer_of(*table, options.steps);
  }
  if (const Setting* table = settings.find("start_from")) options.start_from = start_of(*table);
  const nn::TrainInputs inputs = configured_data(settings.at("data"), model);

  catch_interrupts();
  try {
    const nn::TrainResult result = nn::train(folder, model.layer, inputs, options);
    const bool is_short = result.steps < options.steps;
    if (is_short) tell("note", "interrupted; the same command goes on from here");
    print(arguments.json ? to_json(result, is_short) : table_of(result));
    return is_short ? ExitStatus::kInterrupted : ExitStatus::kDone;
  } catch (const nn::Diverged& error) {
    tell("error", error.what());
    return ExitStatus::kFailed;
  }
}

}  // namespace stitch::cli
