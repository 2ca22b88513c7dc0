#include "executor/src/run_context.h"

#include <stitch/graph/error.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <utility>

#include "executor/src/pinned/pinned_values.h"
#include "executor/src/stored_values.h"
#include "support/host/float_mode.h"
#include "support/host/workers.h"

namespace stitch::detail {

struct RunContext::Arena {
  tbb::task_arena arena;
};

RunContext::RunContext(const SessionOptions& session_options)
    : options(session_options),
      accelerator(make_accelerator(*this)),
      pinned(std::make_unique<PinnedValues>(*this)),
      stored(std::make_unique<StoredValues>(*this)) {
  if (options.threads < 0) {
    throw Error("Session: threads is " + std::to_string(options.threads) +
                "; give a positive number, or 0 for one per CPU");
  }
}

RunContext::~RunContext() {
  if (arena_ != nullptr && support::has_lost_workers()) std::ignore = arena_.release();
}

void RunContext::throw_cancelled() { throw Cancelled("the run was cancelled"); }

void RunContext::require_reachable(std::string_view call, const Array& array) const {
  if (!array.is_on_device()) return;
  if (accelerator == nullptr) {
    throw DeviceError(std::string(call) +
                      ": the array is in a GPU's memory, but the session is on the CPU; make the "
                      "session with Device::kCuda");
  }
  if (accelerator->side_of(call, array.data(), array.byte_count()) != MemorySide::kDevice) {
    throw DeviceError(
        std::string(call) +
        ": the array is a device_view of memory that is not a GPU's; use Array::view");
  }
  if (reinterpret_cast<std::uintptr_t>(array.data()) % size_of(array.dtype()) != 0) {
    throw DeviceError(std::string(call) +
                      ": the device_view's pointer is not a multiple of the size of its elements");
  }
}

SessionStatistics& RunContext::own_counts() {
  thread_local SessionStatistics counts;
  return counts;
}

void RunContext::add_own_counts() {
  using Counts = SessionStatistics;
  const Counts own = std::exchange(own_counts(), {});
  const std::scoped_lock lock(counts_mutex_);
  for (const auto count : {&Counts::plans_made, &Counts::loops_compiled, &Counts::loops_interpreted,
                           &Counts::loops_skipped, &Counts::loops_parallel, &Counts::scans_compiled,
                           &Counts::calls_run, &Counts::calls_skipped}) {
    statistics.*count += own.*count;
  }
}

bool RunContext::has_workers() const {
  return options.threads != 1 && options.engine != Engine::kReference &&
         support::prepare_workers(options.threads);
}

void RunContext::parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count > 1 && share_in_graph) return share_in_graph(count, task);
  if (count <= 1 || !has_workers()) {
    for (std::size_t i = 0; i < count; ++i) task(i);
    return;
  }
  // TBB gives a task the floating-point mode of whoever made the arena.
  const auto run_task = [&](std::size_t i) {
    const support::StandardFloatMode float_mode;
    task(i);
  };
  with_workers([&] { tbb::parallel_for(std::size_t{0}, count, run_task); });
}

void RunContext::with_workers(const std::function<void()>& work) {
  // Isolation keeps a waiting thread from picking up a host's task that enters this session again.
  const auto run = [&] { tbb::this_task_arena::isolate(work); };
  if (options.threads == 0) return run();
  if (arena_ == nullptr) {
    // TBB prints a warning when an arena asks for more threads than it may have.
    const std::size_t allowed =
        tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
    arena_ = std::make_unique<Arena>();
    arena_->arena.initialize(static_cast<int>(std::min<std::size_t>(options.threads, allowed)));
  }
  arena_->arena.execute(run);
}

}  // namespace stitch::detail
