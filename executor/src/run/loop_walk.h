#pragma once

#include "executor/src/run/loop_layout.h"
#include "executor/src/run/loop_totals.h"
#include "executor/src/run_context.h"

namespace stitch::detail {

/// One run of a loop: calls its kernel on each block of each row, task by task.
struct LoopWalk {
  struct Argument {
    std::intptr_t address = 0;  ///< Of element 0 of the base, unless it is a reduction.
    std::int64_t element_bytes = 0;
    std::int64_t table_size = -1;  ///< If it is gathered from.
    LoopTotals* totals = nullptr;  ///< If it is a reduction, or the errors of one.
    bool is_errors = false;
  };

  /// Thread-safe. Returns false if an index was outside its table.
  [[nodiscard]] bool run_task(std::int64_t task) const;

  const LoopPlan& plan;
  const LoopLayout& layout;
  std::span<const Argument> arguments;
  const Executable& executable;
  const Executable* tile_executable;  ///< If the plan has tiles.
  const RunContext& context;
};

}  // namespace stitch::detail
