#include "executor/src/run/step_graph.h"

#include <stitch/graph/error.h>
#include <tbb/concurrent_priority_queue.h>
#include <tbb/concurrent_queue.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <map>
#include <thread>

#include "graph/src/stop_check.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

// In nanoseconds.
constexpr double kTaskWork = 6e3;
constexpr double kLeastSaving = 12e3;
constexpr double kLeastSavedShare = 0.15;

/// The parts of one step, for any thread that has nothing else to do. One that comes late finds none.
struct SharedParts {
  SharedParts(std::size_t part_count, const std::function<void(std::size_t)>& work)
      : count(part_count), part(work) {}

  void take_all() {
    for (std::size_t next = started++; next < count; next = started++, ++ended) {
      try {
        if (!has_failed) part(next);
      } catch (...) {
        if (!has_failed.exchange(true)) error = std::current_exception();
      }
    }
  }

  std::size_t count;
  const std::function<void(std::size_t)>& part;
  std::atomic<std::size_t> started = 0;
  std::atomic<std::size_t> ended = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr error;
};

}  // namespace

// A step joins a task only if that adds no edge, so the tasks have no cycle.
StepGraph::StepGraph(std::span<const std::vector<std::uint32_t>> needs,
                     std::span<const double> work) {
  std::vector<std::uint32_t> task_of;
  std::map<std::vector<std::uint32_t>, std::uint32_t> latest_by_needs;
  for (std::size_t step = 0; step < needs.size(); ++step) {
    std::vector<std::uint32_t> own;
    for (const std::uint32_t earlier : needs[step]) own.push_back(task_of[earlier]);
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    const auto has_room = [&](std::uint32_t task) {
      return tasks_[task].work + work[step] < 2 * kTaskWork;
    };
    std::uint32_t chosen = tasks_.size();
    if (!own.empty() && has_room(own.back()) &&
        std::ranges::includes(tasks_[own.back()].needs, std::span(own).first(own.size() - 1))) {
      chosen = own.back();
    } else if (const auto twin = latest_by_needs.find(own);
               twin != latest_by_needs.end() && has_room(twin->second)) {
      chosen = twin->second;
    } else {
      for (const std::uint32_t earlier : own) tasks_[earlier].followers.push_back(chosen);
      latest_by_needs[own] = chosen;
      tasks_.push_back({.needs = std::move(own)});
    }
    tasks_[chosen].steps.push_back(step);
    tasks_[chosen].work += work[step];
    task_of.push_back(chosen);
  }

  double total = 0;
  double longest_path = 0;
  std::vector<double> ends;
  for (const Task& task : tasks_) {
    double start = 0;
    for (const std::uint32_t earlier : task.needs) start = std::max(start, ends[earlier]);
    longest_path = std::max(longest_path, ends.emplace_back(start + task.work));
    total += task.work;
  }
  repays_ = total - longest_path >= std::max(kLeastSaving, kLeastSavedShare * total);
}

// This is a task group and not a flow graph, since waiting for one of those lifts the isolation
// that keeps a host's tasks out of a session.
class StepGraph::Run {
 public:
  Run(const std::vector<Task>& tasks, RunContext& context,
      const std::function<void(std::size_t)>& attempt)
      : tasks_(tasks),
        context_(context),
        attempt_(attempt),
        waits_(tasks.size()),
        left_(tasks.size()) {
    for (std::size_t task = 0; task < tasks.size(); ++task) waits_[task] = tasks[task].needs.size();
  }

  void all(bool watches) {
    for (std::size_t task = 0; task < tasks_.size(); ++task) {
      if (tasks_[task].needs.empty()) offer(task);
    }
    if (watches) guarded([&] { work_and_watch(); });
    group_.wait();
  }

  // An isolated loop of TBB's would shut out the thread that waits for the group, and any other would
  // let this thread start a second step in the middle of its first.
  void share(std::size_t count, const std::function<void(std::size_t)>& part) {
    const auto parts = std::make_shared<SharedParts>(count, part);
    const auto threads = static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
    for (std::size_t helper = 1; helper < std::min(count, threads); ++helper) {
      shared_.push(parts);
      group_.run([this] { help(); });
    }
    parts->take_all();
    while (parts->ended < count) std::this_thread::yield();
    if (parts->error) std::rethrow_exception(parts->error);
  }

  std::exception_ptr cancellation;

 private:
  bool help() {
    std::shared_ptr<SharedParts> parts;
    if (!shared_.try_pop(parts)) return false;
    const support::StandardFloatMode float_mode;
    parts->take_all();
    return true;
  }

  void offer(std::uint32_t task) {
    ready_.push(task);
    group_.run([this] { take_one(); });
  }

  // The earliest, since the order of the plan keeps few arrays alive. A thread goes on with the
  // first task that it has made ready, whose operands are in its cache.
  bool take_one() {
    std::uint32_t task = 0;
    if (!ready_.try_pop(task)) return false;
    const support::StandardFloatMode float_mode;
    for (bool has_next = true; std::exchange(has_next, false); --left_) {
      const Task& own = tasks_[task];
      guarded([&] {
        for (const std::uint32_t step : own.steps) {
          if (!context_.has_failed_step) attempt_(step);
        }
      });
      for (const std::uint32_t follower : own.followers) {
        if (--waits_[follower] > 0) continue;
        std::exchange(has_next, true) ? offer(follower) : void(task = follower);
      }
    }
    return true;
  }

  void work_and_watch() {
    constexpr int kYields = 1000;
    for (int idle = 0; left_ > 0; idle = take_one() || help() ? 0 : std::min(idle + 1, kYields)) {
      throw_if_asked_to_stop();
      idle < kYields ? std::this_thread::yield()
                     : std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  template <class Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (const Cancelled&) {
      if (!context_.has_failed_step.exchange(true)) cancellation = std::current_exception();
    } catch (...) {
      context_.has_failed_step = true;
    }
  }

  const std::vector<Task>& tasks_;
  RunContext& context_;
  const std::function<void(std::size_t)>& attempt_;
  std::vector<std::atomic<std::size_t>> waits_;
  std::atomic<std::size_t> left_;
  tbb::concurrent_priority_queue<std::uint32_t, std::greater<>> ready_;
  tbb::concurrent_queue<std::shared_ptr<SharedParts>> shared_;
  tbb::task_group group_;
};

bool StepGraph::run(RunContext& context, bool may_last,
                    const std::function<void(std::size_t)>& attempt) const {
  struct Marks {
    RunContext& context;
    ~Marks() {
      context.has_failed_step = false;
      context.share_in_graph = nullptr;
    }
  } const marks{context};
  context.statistics.step_tasks += tasks_.size();
  context.with_workers([&] {
    Run run(tasks_, context, attempt);
    context.share_in_graph = [&](std::size_t count, const auto& part) { run.share(count, part); };
    run.all(may_last && has_stop_check());
    if (run.cancellation) std::rethrow_exception(run.cancellation);
  });
  return !context.has_failed_step;
}

}  // namespace stitch::detail
