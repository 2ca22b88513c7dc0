#pragma once

#include <functional>
#include <span>
#include <vector>

#include "executor/src/run_context.h"

namespace stitch::detail {

/// In a handler: whether the exception is a step's own, which running the step again reports. A
/// request to stop comes only once, and may be anything that a StopCheck throws.
bool would_recur();

/// The steps of a plan as tasks, each of which starts when those that it needs have ended.
class StepGraph {
 public:
  /// With less work than this in a run, in nanoseconds, no graph repays waking a thread.
  static constexpr double kLeastWork = 20e3;

  struct Item {
    /// The earlier steps that it needs.
    std::span<const std::uint32_t> needs;
    /// In nanoseconds.
    double work = 0;
    bool may_not_end = false;
  };

  /// Short steps share a task, so that each task repays its start. A step that may not end never
  /// holds up an earlier one, whose failure may be all that stops it.
  explicit StepGraph(std::span<const Item> steps);

  /// Whether enough of the work can be done side by side.
  [[nodiscard]] bool repays() const { return repays_; }

  /// Calls `attempt` for each step, on the session's threads. If one throws, the others stop early
  /// and this returns false, unless the run was cancelled. With `may_last`, a step may take any
  /// time, so the calling thread keeps looking whether its host wants to stop.
  bool run(RunContext& context, bool may_last, const std::function<void(std::size_t)>& attempt);

 private:
  struct Task {
    std::vector<std::uint32_t> steps;
    std::vector<std::uint32_t> needs;
    std::vector<std::uint32_t> followers;
    double work = 0;
    /// The thread that ran it last, whose cache may still hold its arrays.
    int home = -1;
  };
  class Run;

  std::vector<Task> tasks_;
  bool repays_ = false;
  /// Whether each free thread takes the earliest task that is ready. Then the earliest unfinished
  /// one always has a thread.
  bool keeps_order_ = false;
};

}  // namespace stitch::detail
