#pragma once

#include <stitch/executor/session_options.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "executor/src/accelerator.h"
#include "executor/src/profiler.h"

namespace stitch::detail {

class PinnedValues;
class StoredValues;

/// What all plans of one session share.
class RunContext {
 public:
  explicit RunContext(const SessionOptions& session_options);
  RunContext(const RunContext&) = delete;
  RunContext& operator=(const RunContext&) = delete;
  ~RunContext();

  void check_cancelled() const {
    if (is_cancelled.load(std::memory_order_relaxed) ||
        has_failed_step.load(std::memory_order_relaxed)) {
      throw_cancelled();
    }
  }
  /// Runs task(0) to task(count - 1), in any order. Nothing is allocated for a single task or
  /// thread.
  void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);
  /// Whether work can go to other threads. This starts them.
  [[nodiscard]] bool has_workers() const;
  /// If it has: runs `work`, whose tasks then go to the session's threads.
  void with_workers(const std::function<void()>& work);
  /// Where this thread counts plans, loops and calls.
  SessionStatistics& counts() { return share_in_graph ? own_counts() : statistics; }
  /// Those of a thread that runs steps beside others. It adds them up when it stops.
  static SessionStatistics& own_counts();
  void add_own_counts();
  /// Never 0, and never the same twice.
  std::uint64_t new_version() { return ++last_version_; }

  [[nodiscard]] bool runs_on_device(const LoopPlan& loop) const {
    return accelerator != nullptr && accelerator->can_run(loop);
  }
  /// Throws DeviceError, naming `call`, if a user's array is on a GPU that the session is not on.
  void require_reachable(std::string_view call, const Array& array) const;
  // These take arrays on either side.
  [[nodiscard]] Array owned(const Array& array) const {
    return array.is_on_device() ? accelerator->owned(array) : array.owned();
  }
  [[nodiscard]] Array on_host(const Array& array) const {
    return array.is_on_device() ? accelerator->to_host(array) : array;
  }
  void finish_queued_work() const {
    if (accelerator != nullptr) accelerator->finish();
  }

  const SessionOptions options;
  SessionStatistics statistics;
  Profiler profiler;
  std::atomic<bool> is_cancelled = false;
  /// While steps run side by side: what does the work of `parallel_for` for them. The steps of
  /// their bodies then take turns.
  std::function<void(std::size_t, const std::function<void(std::size_t)>&)> share_in_graph;
  /// Stops the others of such steps.
  std::atomic<bool> has_failed_step = false;
  /// Null on the CPU.
  const std::unique_ptr<Accelerator> accelerator;
  const std::unique_ptr<PinnedValues> pinned;
  const std::unique_ptr<StoredValues> stored;

 private:
  struct Arena;
  [[noreturn]] static void throw_cancelled();

  std::mutex counts_mutex_;
  std::unique_ptr<Arena> arena_;
  std::atomic<std::uint64_t> last_version_ = 0;
};

}  // namespace stitch::detail
