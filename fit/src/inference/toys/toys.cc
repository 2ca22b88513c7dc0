#include <stitch/executor/session.h>
#include <stitch/fit/error.h>
#include <stitch/fit/toys.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <iterator>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>

#include "fit/src/inference/toys/fingerprint.h"
#include "fit/src/inference/toys/study_file.h"
#include "fit/src/inference/toys/toy_loop.h"
#include "support/host/float_mode.h"
#include "support/host/workers.h"

namespace stitch::fit {
namespace {

using namespace std::chrono_literals;

// A kill loses the toys of this time, and of the time that it takes to write them.
constexpr auto kSavingPeriod = 2s;
constexpr auto kStopCheckPeriod = 20ms;

ToyFit summarise(std::uint64_t number, const FitResult& result) {
  ToyFit toy{number, result.status, result.nll, result.initial_nll, result.events};
  toy.values.reserve(result.parameters.size());
  toy.errors.reserve(result.parameters.size());
  for (const FittedParameter& parameter : result.parameters) {
    toy.values.push_back(parameter.value);
    toy.errors.push_back(parameter.error);
  }
  return toy;
}

// The toys of all parts. Numbers travel as their distance from `first`, which a double holds
// exactly.
std::vector<ToyFit> gathered(std::vector<ToyFit> toys, std::uint64_t first,
                             std::ptrdiff_t parameters, const Reducer& reducer) {
  std::vector<double> own;
  for (const ToyFit& toy : toys) {
    own.insert(own.end(), {static_cast<double>(toy.number - first), static_cast<double>(toy.status),
                           toy.nll, toy.initial_nll, toy.events});
    own.insert(own.end(), toy.values.begin(), toy.values.end());
    own.insert(own.end(), toy.errors.begin(), toy.errors.end());
  }
  toys.clear();
  const std::vector<double> all = reducer.joined(own);
  for (auto next = all.begin(); next != all.end(); next += 2 * parameters) {
    ToyFit toy{first + static_cast<std::uint64_t>(next[0]),
               static_cast<FitStatus>(static_cast<int>(next[1])), next[2], next[3], next[4]};
    next += 5;
    toy.values.assign(next, next + parameters);
    toy.errors.assign(next + parameters, next + 2 * parameters);
    toys.push_back(std::move(toy));
  }
  return toys;
}

/// One call of `run_toys`.
class ToyRun {
 public:
  ToyRun(const Loss& loss, const ToyOptions& options)
      : loss_(loss), options_(options), loop_(loss, options) {
    study_.seed = options.seed;
    for (const Parameter& parameter : loss.parameters()) {
      if (!parameter.is_fixed()) {
        study_.names.push_back(parameter.name());
        study_.truth.push_back(parameter.value());
      }
    }
  }

  ToyStudy run() {
    try {
      loop_.reducer.together([&] { make_toys(); });
    } catch (...) {
      salvage();
      throw;
    }
    return std::move(study_);
  }

 private:
  void make_toys() {
    loop_.prepare(all_values());
    study_.fingerprint = fingerprint_of(loss_, options_.fit);
    if (options_.save.empty()) {
      simulate();
      collect(loop_.reducer);
    } else {
      resume();
      simulate_and_save();
    }
    std::ranges::sort(study_.toys, {}, &ToyFit::number);
    if (const std::unique_ptr<StudyFile> file = std::move(file_)) file->finish(study_);
  }

  /// Those of the fixed parameters, and the generating values of the others.
  [[nodiscard]] std::vector<double> all_values() const {
    std::vector<double> values;
    auto truth = study_.truth.begin();
    for (const Parameter& parameter : loss_.parameters()) {
      values.push_back(parameter.is_fixed() ? parameter.value() : *truth++);
    }
    return values;
  }

  void resume() {
    if (loop_.reducer.is_first()) {
      auto file = std::make_unique<StudyFile>(options_.save);
      file->resume(study_, options_.first, options_.count);
      file_ = std::move(file);
    }
    // All parts take the generating values of the first, which come first.
    std::copy_n(loop_.reducer.joined(study_.truth).begin(), study_.truth.size(),
                study_.truth.begin());
    study_.toys =
        gathered(std::move(study_.toys), options_.first, std::ssize(study_.names), loop_.reducer);
    for (const ToyFit& toy : study_.toys) loop_.skipped.push_back(toy.number);
  }

  void simulate() {
    const std::vector<double> truth = all_values();
    loop_.run(truth, [&](Fitter& fitter, std::uint64_t number) {
      ToyFit toy = summarise(number, fitter.fit(truth));
      const std::scoped_lock lock(mutex_);
      fresh_.push_back(std::move(toy));
    });
  }

  // The toys run beside this thread, so that a slow one holds up neither the file nor other parts.
  // This thread stays the only one that uses the reducer and the caller's StopCheck.
  void simulate_and_save() {
    const bool is_parallel = options_.fit.session.threads != 1 && support::prepare_workers();
    const int threads = is_parallel ? tbb::this_task_arena::max_concurrency() : 1;
    std::packaged_task task([&](const std::stop_token& stop) {
      const support::StandardFloatMode float_mode;
      loop_.should_stop = [stop] { return stop.stop_requested(); };
      if (!is_parallel) return simulate();
      tbb::task_arena(threads).execute([&] { simulate(); });
    });
    std::future<void> work = task.get_future();
    const std::jthread worker(std::move(task));
    // A StopCheck is asked before each run, so this thread makes empty runs while it waits.
    const Value nothing = Graph().constant(0.0);
    Session idle(nothing.graph(), {.threads = 1, .engine = Engine::kReference});
    for (bool is_any_busy = true; is_any_busy;) {
      const auto due = std::chrono::steady_clock::now() + kSavingPeriod;
      while (work.valid() && std::chrono::steady_clock::now() < due) {
        std::ignore = idle.evaluate(nothing);
        if (work.wait_for(kStopCheckPeriod) == std::future_status::ready) work.get();
      }
      is_any_busy = loop_.reducer.any(work.valid());
      collect(loop_.reducer);
      if (file_) file_->update(study_);
    }
  }

  /// Moves the toys that the parts of `reducer` have finished since the last call into the study.
  void collect(const Reducer& reducer) {
    std::vector<ToyFit> own;
    {
      const std::scoped_lock lock(mutex_);
      own.swap(fresh_);
    }
    std::ranges::move(gathered(std::move(own), options_.first, std::ssize(study_.names), reducer),
                      std::back_inserter(study_.toys));
  }

  // Other parts may have left, so their latest toys are out of reach.
  void salvage() {
    collect(Reducer());
    try {
      if (file_) file_->update(study_);
    } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the first failure is reported.
    }
    if (!options_.salvage) return;
    std::ranges::sort(study_.toys, {}, &ToyFit::number);
    options_.salvage(std::move(study_));
  }

  const Loss& loss_;
  const ToyOptions& options_;
  ToyLoop loop_;
  ToyStudy study_;  // Its toys are in order only at the end.
  std::unique_ptr<StudyFile> file_;
  std::mutex mutex_;
  std::vector<ToyFit> fresh_;
};

}  // namespace

ToyStudy run_toys(const Loss& loss, const ToyOptions& options) {
  const support::StandardFloatMode float_mode;
  if (std::ranges::all_of(terms_of(loss), is_custom)) {
    throw ModelError("toys: a custom_loss has no data to simulate, so all toys would be the same");
  }
  return ToyRun(loss, options).run();
}

}  // namespace stitch::fit
