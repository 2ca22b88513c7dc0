#pragma once

#include <stitch/executor/session_options.h>

#include <atomic>
#include <functional>
#include <memory>

#include "executor/src/profiler.h"

namespace stitch::detail {

class PinnedValues;

/// What all plans of one session share.
class RunContext {
 public:
  explicit RunContext(const SessionOptions& session_options);
  RunContext(const RunContext&) = delete;
  RunContext& operator=(const RunContext&) = delete;
  ~RunContext();

  void check_cancelled() const {
    if (is_cancelled.load(std::memory_order_relaxed)) throw_cancelled();
  }
  /// Runs task(0) to task(count - 1), in any order. Nothing is allocated for a single task or
  /// thread.
  void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);
  /// Never 0, and never the same twice.
  std::uint64_t new_version() { return ++last_version_; }

  const SessionOptions options;
  SessionStatistics statistics;
  Profiler profiler;
  std::atomic<bool> is_cancelled = false;
  const std::unique_ptr<PinnedValues> pinned;

 private:
  struct Arena;
  [[noreturn]] static void throw_cancelled();

  std::unique_ptr<Arena> arena_;
  std::uint64_t last_version_ = 0;
};

}  // namespace stitch::detail
