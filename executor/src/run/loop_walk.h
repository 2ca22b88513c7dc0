#pragma once

#include "executor/src/run/loop_layout.h"
#include "executor/src/run/loop_totals.h"
#include "executor/src/run/panel.h"
#include "executor/src/run_context.h"

namespace stitch::detail {

/// One run of a loop.
struct LoopWalk {
  struct Argument {
    std::intptr_t address = 0;  ///< Of element 0 of the base, unless it is a reduction.
    std::int64_t element_bytes = 0;
    std::int64_t table_size = -1;  ///< If it is gathered from.
    LoopTotals* totals = nullptr;  ///< If it is a reduction, or the errors of one.
    bool is_errors = false;
    bool is_columns = false;
  };

  /// The whole kernel, or one of its stages.
  struct Call {
    const Executable* executable;
    std::span<const std::uint32_t> arguments;
  };

  const LoopLayout& layout;
  std::span<const Argument> arguments;
  std::span<const Call> calls;
  std::int64_t panel_rows;  ///< Of the stages.
  bool has_short_rows;      ///< Whether the one call steps down them.
  const RunContext& context;
};

/// Makes the calls of a loop on each block of each row of one task. It keeps its memory from task
/// to task.
class TaskWalk {
 public:
  /// `walk` outlives the task. `columns` is the panel of a loop that stores a Gram's columns.
  void start(const LoopWalk& walk, std::int64_t task, double* columns = nullptr);
  /// Takes the next `length` positions along the split axis. Returns false if an index was outside
  /// its table.
  [[nodiscard]] bool run(std::int64_t length);
  /// Moves on by as many, except in `columns`, which are written from their start again.
  void advance(std::int64_t length);

 private:
  struct Moving {
    std::uint32_t slot;  // In `current_`.
    std::uint32_t argument;
    std::int64_t bytes_per_row;
  };
  // A reduction along the rows, for which a kernel leaves one result per lane.
  struct AcrossLanes {
    const LoopTotals* totals;
    std::uint32_t target;  // In `current_`.
    const void* values;
    const void* errors;
  };
  // Where the entries of a call end in `current_` and `across_lanes_`.
  struct Ends {
    std::size_t current;
    std::size_t across_lanes;
  };

  void add_call(const LoopWalk::Call& call);
  void follow(std::uint32_t slot, std::uint32_t argument);
  void move_to(const Strides& index);
  bool run_rows(std::int64_t rows, std::int64_t count);
  bool run_short_rows(const Strides& extents);
  void add_lanes(std::size_t first, std::size_t end, std::int64_t lanes) const;

  const LoopWalk* walk_ = nullptr;
  std::int64_t block_ = 0;
  std::vector<KernelArgument> origins_;  // Per argument of the loop, at the next position.
  std::vector<KernelArgument> current_;  // Each call's arguments, and then its targets.
  std::vector<Moving> moving_;
  std::vector<AcrossLanes> across_lanes_;
  std::vector<Ends> ends_;
  Panel lanes_;
  Panel panel_;
};

}  // namespace stitch::detail
