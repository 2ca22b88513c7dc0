#include "support/host/workers.h"

#include <pthread.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "support/host/address_space.h"
#include "support/host/float_mode.h"

// TBB's workers start one another on demand, and one that cannot start the next ends the process.
// No caller can catch that. So we find out first how many the process has room for, hold TBB to
// that number, and start them at once, before the room has gone to something else.

namespace stitch::support {
namespace {

using Control = tbb::global_control;

// The address space that glibc's malloc reserves for each thread that allocates.
constexpr std::size_t kHeapBytes = std::size_t{64} << 20U;
// Under a cap, workers get a quarter of the address space that is left. The rest is for their work.
constexpr std::size_t kPartsOfRoomForStacks = 4;
// More than any machine has CPUs. Trying for many more could use up the system's process ids.
constexpr std::size_t kMostWorkers = 4096;
// Threads that must remain possible besides the workers, such as one that shows progress.
constexpr std::size_t kSpareThreads = 2;
// Workers that are busy with the host's tasks do not come when called, but they are running.
constexpr std::chrono::milliseconds kPatience{200};

std::size_t allowed_threads() { return Control::active_value(Control::max_allowed_parallelism); }

// How many of `count` more threads can run at once. Only trying tells, since `ulimit -u` and a
// cgroup's limit count other processes too.
std::size_t try_threads(std::size_t count, std::size_t stack_bytes) {
  std::vector<pthread_t> started;
  started.reserve(count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  std::mutex gate;
  const auto pass = [](void* mutex) -> void* {
    const std::scoped_lock lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  {
    const std::scoped_lock closed(gate);
    pthread_t thread{};
    while (started.size() < count && pthread_create(&thread, &attributes, pass, &gate) == 0) {
      started.push_back(thread);
    }
  }
  for (const pthread_t thread : started) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return started.size();
}

// How many of `count` more workers the process has room for.
std::size_t affordable_workers(std::size_t count) {
  const std::size_t stack_bytes = Control::active_value(Control::thread_stack_size);
  count = std::min({count, kMostWorkers,
                    address_space_left() / kPartsOfRoomForStacks / (stack_bytes + kHeapBytes)});
  if (count == 0) return 0;
  const std::size_t possible = try_threads(count + kSpareThreads, stack_bytes);
  // A limit that was reached may be shared with the user's other jobs, so half is left to them.
  return possible == count + kSpareThreads ? count : possible / 2;
}

// The loader allocates a thread's thread-local variables at their first use, and ends the process
// if it cannot. For those of exceptions, that use would be the throwing of bad_alloc.
void allocate_thread_locals() {
  const StandardFloatMode float_mode;
  StandardFloatMode::call_if_host_differs([] {});
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

// Each task waits for the others, so each needs a thread of its own.
void start_threads(std::size_t count) {
  std::mutex mutex;
  std::condition_variable ended;
  std::size_t arrived = 0;
  bool is_over = false;
  const auto meet = [&](std::size_t /*task*/) {
    allocate_thread_locals();
    std::unique_lock lock(mutex);
    ++arrived;
    for (std::size_t seen = 0; !is_over && seen < arrived && arrived < count;) {
      seen = arrived;
      ended.wait_for(lock, kPatience, [&] { return is_over; });
    }
    is_over = true;
    ended.notify_all();
  };
  tbb::task_arena(static_cast<int>(count)).execute([&] {
    tbb::parallel_for(std::size_t{0}, count, meet, tbb::simple_partitioner());
  });
}

void provide_threads(std::size_t wanted) {
  static constinit std::atomic<std::size_t> running = 1;  // The caller counts as one.
  static constinit std::mutex mutex;
  const auto is_provided = [&] { return wanted <= running || allowed_threads() <= running; };
  if (is_provided()) return;
  const std::scoped_lock lock(mutex);
  if (is_provided()) return;

  // Several small arenas can together call for every worker that is allowed, so all must fit.
  const std::size_t allowed = std::max<std::size_t>(allowed_threads(), running);
  const std::size_t possible = running + affordable_workers(allowed - running);
  // Never destroyed, since TBB would then start the rest.
  if (possible < allowed) new Control(Control::max_allowed_parallelism, possible);
  const std::size_t count = std::min(wanted, possible);
  if (count <= running) return;
  start_threads(count);
  running = count;
}

}  // namespace

bool has_lost_workers() {
  static std::atomic<bool> is_forked = false;
  [[maybe_unused]] static const int status =
      pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  return is_forked;
}

bool prepare_workers(int threads) {
  if (has_lost_workers()) return false;
  // A thread's first use of TBB makes its arena, whose floating-point mode the host's tasks get.
  StandardFloatMode::call_if_host_differs([] { tbb::this_task_arena::isolate([] {}); });
  // New workers inherit the flags, and an x87 flag traps as soon as TBB sets a mode that unmasks
  // it.
  std::feclearexcept(FE_ALL_EXCEPT);
  provide_threads(threads > 0 ? threads : tbb::this_task_arena::max_concurrency());
  return allowed_threads() > 1;
}

}  // namespace stitch::support
