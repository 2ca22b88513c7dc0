#include <fcntl.h>
#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/fit/error.h>
#include <stitch/fit/toys.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <future>
#include <iterator>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>

#include "fit/src/formats/results/stored_format.h"
#include "fit/src/inference/toys/fingerprint.h"
#include "fit/src/inference/toys/toy_loop.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/lists.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"
#include "support/host/workers.h"
#include "support/json/json.h"

namespace stitch::fit {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// A kill loses the toys of this time, and of the time that it takes to write them.
constexpr auto kSavingPeriod = 2s;
constexpr auto kStopCheckPeriod = 20ms;

ToyFit summarise(std::uint64_t number, const FitResult& result) {
  ToyFit toy{number, result.status, result.nll, result.initial_nll, result.events};
  toy.values = transformed(result.parameters, &FittedParameter::value);
  toy.errors = transformed(result.parameters, &FittedParameter::error);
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

constexpr mode_t kAsUmaskAllows = 0666;
constexpr std::string_view kWayOut = "remove it, or save under another name";

std::string last_error() { return std::generic_category().message(errno); }

ToyStudy load_earlier(const fs::path& path) {
  try {
    return ToyStudy::load(path);
  } catch (const FileError& error) {
    throw FileError(fmt::format("'{}' is not a toy study that can be resumed; {} ({})",
                                path.string(), kWayOut, error.what()));
  }
}

// Why `earlier` is not a part of the `count` toys of `study` from `first` on.
std::optional<std::string> obstacle_to_resuming(const ToyStudy& earlier, const ToyStudy& study,
                                                std::uint64_t first, std::uint64_t count) {
  if (auto difference = difference_between(earlier, study)) return difference;
  if (earlier.fingerprint.empty()) return "it does not record its model";
  const std::uint64_t lowest = earlier.toys.front().number;
  const std::uint64_t highest = earlier.toys.back().number;
  if (lowest >= first && highest - first < count) return std::nullopt;
  return fmt::format("it has toys from number {} to {}, but {} from number {} on are asked for",
                     lowest, highest, count, first);
}

/// The file of a toy study that is running. Adding toys costs only their own lines, and a kill at
/// any moment leaves a file that `ToyStudy::load` reads. It is locked against other studies.
///
/// A pipe or a device gets only the final study. All members throw FileError.
class StudyFile {
 public:
  explicit StudyFile(fs::path path) : path_(std::move(path)) {}
  StudyFile(const StudyFile&) = delete;
  StudyFile& operator=(const StudyFile&) = delete;
  /// Removes a file that has got no toys.
  ~StudyFile() {
    if (descriptor_ < 0) return;
    std::error_code ignored;
    if (is_empty_) fs::remove(fs::canonical(path_, ignored), ignored);
    ::close(descriptor_);
  }

  /// Gives `study`, which has no toys, those of an earlier run and their generating values. Changes
  /// nothing if the file holds anything but some of the `count` toys from `first` on.
  void resume(ToyStudy& study, std::uint64_t first, std::uint64_t count) {
    if (const support::Failure failure = support::obstacle_to_writing(path_))
      throw FileError(*failure);
    if (support::is_written_in_place(path_)) return;
    open_and_lock();
    ToyStudy earlier = ::lseek(descriptor_, 0, SEEK_END) == 0 ? ToyStudy() : load_earlier(path_);
    if (!earlier.toys.empty()) {
      if (const auto obstacle = obstacle_to_resuming(earlier, study, first, count)) {
        throw FileError(fmt::format("'{}' holds another toy study than this one: {}; {}",
                                    path_.string(), *obstacle, kWayOut));
      }
      study = std::move(earlier);
    }
    toys_ = study.toys.size();
    is_empty_ = toys_ == 0;
    std::string text = stored::unfinished_head(study);
    stored::append_toy_lines(text, study.toys, 0);
    last_line_ = text.size();
    support::write_file<FileError>(path_, {text, stored::unfinished_tail(toys_)});
    // The name now stands for a new file, which another study may have been quicker to lock.
    is_empty_ = false;
    open_and_lock();
    is_empty_ = toys_ == 0;
  }

  /// Adds the toys of `study` that come after those written so far.
  void update(const ToyStudy& study) {
    if (descriptor_ < 0 || study.toys.size() == toys_) return;
    std::string lines;
    stored::append_toy_lines(lines, std::span(study.toys).subspan(toys_), toys_);
    const std::string tail = stored::unfinished_tail(study.toys.size());
    const std::size_t size = last_line_ + lines.size() + tail.size();
    if (size > support::Json::kMaxBytes) {
      fail(fmt::format("it would be larger than {} MiB; split the study into jobs",
                       support::Json::kMaxBytes >> 20U));
    }
    if (support::is_fatal_size(size)) fail("it is larger than `ulimit -f` allows");
    // With the last line gone first, a write that is cut short leaves no old bytes after new ones.
    if (::ftruncate(descriptor_, static_cast<off_t>(last_line_)) != 0) fail(last_error());
    is_empty_ = false;
    write_at(last_line_, lines + tail);
    if (::fdatasync(descriptor_) != 0 && errno != EINVAL) fail(last_error());
    last_line_ += lines.size();
    toys_ = study.toys.size();
  }

  /// Replaces the file by the final form of `study`, whose toys are now in order.
  void finish(const ToyStudy& study) {
    study.save(path_);
    is_empty_ = false;
  }

 private:
  void open_and_lock() {
    const int opened = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kAsUmaskAllows);
    if (opened < 0) fail(last_error());
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = opened;
    // Some cluster file systems have no locks, which is no reason to refuse them.
    const bool is_taken = ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat held{};
    struct stat named{};
    if (is_taken || ::fstat(descriptor_, &held) != 0 || ::stat(path_.c_str(), &named) != 0 ||
        held.st_ino != named.st_ino) {
      fail("another toy study is writing it; give each job a file of its own");
    }
  }

  void write_at(std::size_t place, std::string_view text) const {
    while (!text.empty()) {
      const ssize_t written =
          ::pwrite(descriptor_, text.data(), text.size(), static_cast<off_t>(place));
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) fail(last_error());
      text.remove_prefix(written);
      place += written;
    }
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw FileError(fmt::format("cannot write '{}': {}", path_.string(), cause));
  }

  fs::path path_;
  int descriptor_ = -1;
  bool is_empty_ = false;
  std::size_t toys_ = 0;
  std::size_t last_line_ = 0;  // Where it starts.
};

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
    auto truth = study_.truth.begin();
    return transformed(loss_.parameters(), [&](const Parameter& parameter) {
      return parameter.is_fixed() ? parameter.value() : *truth++;
    });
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
  require(!std::ranges::all_of(terms_of(loss), is_custom),
          "toys: a custom_loss has no data to simulate, so all toys would be the same");
  return ToyRun(loss, options).run();
}

}  // namespace stitch::fit
