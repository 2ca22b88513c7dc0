#include "executor/src/run/step_graph.h"

#include <stitch/graph/error.h>
#include <tbb/concurrent_queue.h>
#include <tbb/spin_mutex.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <thread>

#include "graph/src/stop_check.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

// In nanoseconds.
constexpr double kTaskWork = 6e3;
constexpr double kLeastSaving = 12e3;
constexpr double kLeastSavedShare = 0.15;

/// The parts of one step, for any thread that has nothing else to do. One that comes late finds
/// none.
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

bool would_recur() {
  try {
    throw;
  } catch (const Cancelled&) {
    return false;
  } catch (const Error&) {
    return true;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

// A step joins a task only if that adds no edge, so the tasks have no cycle.
StepGraph::StepGraph(std::span<const Item> steps)
    : keeps_order_(std::ranges::any_of(steps, &Item::may_not_end)) {
  std::vector<std::uint32_t> task_of;
  std::map<std::vector<std::uint32_t>, std::uint32_t> latest_by_needs;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    std::vector<std::uint32_t> own;
    for (const std::uint32_t earlier : steps[step].needs) own.push_back(task_of[earlier]);
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    const auto has_room = [&](std::uint32_t task) {
      return !steps[step].may_not_end && tasks_[task].work + steps[step].work < 2 * kTaskWork;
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
    tasks_[chosen].work += steps[step].work;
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
  Run(std::vector<Task>& tasks, bool keeps_order, RunContext& context,
      const std::function<void(std::size_t)>& attempt)
      : tasks_(tasks),
        keeps_order_(keeps_order),
        context_(context),
        attempt_(attempt),
        waits_(tasks.size()),
        left_(tasks.size()),
        ready_(keeps_order ? 1 : tbb::this_task_arena::max_concurrency()) {
    for (std::size_t task = 0; task < tasks.size(); ++task) waits_[task] = tasks[task].needs.size();
  }

  void all(bool watches) {
    for (std::size_t task = 0; task < tasks_.size(); ++task) {
      if (tasks_[task].needs.empty()) offer(task);
    }
    if (watches) guarded([&] { work_and_watch(); });
    group_.wait();
  }

  // An isolated loop of TBB's would shut out the thread that waits for the group, and any other
  // would let this thread start a second step in the middle of its first.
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

  struct alignas(64) Queue {
    tbb::spin_mutex mutex;
    std::set<std::uint32_t> tasks;
  };

  [[nodiscard]] int this_thread() const {
    return std::max(tbb::this_task_arena::current_thread_index(), 0) %
           static_cast<int>(ready_.size());
  }

  void offer(std::uint32_t task) {
    const int home = tasks_[task].home;
    Queue& queue = ready_[home >= 0 && home < std::ssize(ready_) ? home : this_thread()];
    {
      const std::scoped_lock lock(queue.mutex);
      queue.tasks.insert(task);
    }
    group_.run([this] { take_tasks(); });
  }

  // Its own earliest, since the order of the plan keeps few arrays alive, or else another's latest.
  std::optional<std::uint32_t> next_task(int thread) {
    for (std::size_t i = 0; i < ready_.size(); ++i) {
      Queue& queue = ready_[(thread + i) % ready_.size()];
      const std::scoped_lock lock(queue.mutex);
      if (!queue.tasks.empty())
        return queue.tasks.extract(i == 0 ? queue.tasks.begin() : std::prev(queue.tasks.end()))
            .value();
    }
    return {};
  }

  // A thread goes on with the first task that it has made ready, whose operands are in its cache.
  bool take_tasks() {
    const int thread = this_thread();
    std::optional<std::uint32_t> task = next_task(thread);
    if (!task) return false;
    const support::StandardFloatMode float_mode;
    std::size_t count = 0;
    for (; task; ++count) {
      Task& own = tasks_[*std::exchange(task, std::nullopt)];
      if (own.home != thread) own.home = thread;
      guarded([&] {
        for (const std::uint32_t step : own.steps) {
          if (!context_.has_failed_step) attempt_(step);
        }
      });
      for (const std::uint32_t follower : own.followers) {
        if (--waits_[follower] > 0) continue;
        const bool stays = own.followers.size() == 1 || tasks_[follower].home == thread;
        if (!task && stays && !keeps_order_) {
          task = follower;
        } else {
          offer(follower);
        }
      }
      if (!task) task = next_task(thread);
    }
    context_.add_own_counts();
    left_ -= count;
    return true;
  }

  void work_and_watch() {
    constexpr int kYields = 1000;
    for (int idle = 0; left_ > 0; idle = take_tasks() || help() ? 0 : std::min(idle + 1, kYields)) {
      throw_if_asked_to_stop();
      idle < kYields ? std::this_thread::yield()
                     : std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  template <class Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (...) {
      // The first failure cancels the other steps, so theirs say nothing.
      if (!context_.has_failed_step.exchange(true) && !would_recur())
        cancellation = std::current_exception();
    }
  }

  std::vector<Task>& tasks_;
  bool keeps_order_;
  RunContext& context_;
  const std::function<void(std::size_t)>& attempt_;
  std::vector<std::atomic<std::size_t>> waits_;
  std::atomic<std::size_t> left_;
  std::vector<Queue> ready_;  // Per thread, or one for all to keep the order.
  tbb::concurrent_queue<std::shared_ptr<SharedParts>> shared_;
  tbb::task_group group_;
};

bool StepGraph::run(RunContext& context, bool may_last,
                    const std::function<void(std::size_t)>& attempt) {
  struct Marks {
    RunContext& context;
    ~Marks() {
      context.has_failed_step = false;
      context.share_in_graph = nullptr;
    }
  } const marks{context};
  context.statistics.step_tasks += tasks_.size();
  context.with_workers([&] {
    Run run(tasks_, keeps_order_, context, attempt);
    context.share_in_graph = [&](std::size_t count, const auto& part) { run.share(count, part); };
    run.all(may_last && has_stop_check());
    if (run.cancellation) std::rethrow_exception(run.cancellation);
  });
  return !context.has_failed_step;
}

}  // namespace stitch::detail
