#pragma once

#include <algorithm>
#include <cstdlib>

#include "executor/src/run/loop_sizes.h"

namespace stitch::detail {

/// What a loop that stores the columns of a Gram is told of its layout.
struct RowLayout {
  int row_axis;  ///< Kernels run along it, and tasks divide it.
  std::int64_t task_length;
  // In the panel, in doubles.
  std::int64_t first_column;
  std::int64_t column_stride;

  bool operator==(const RowLayout&) const = default;
};

/// How many tasks repay their start. The work is in units of Kernel::cost times elements.
std::int64_t tasks_for(double work, std::size_t argument_count);

/// How a loop of known sizes walks through memory and is cut into tasks. It depends on sizes alone,
/// never on threads or clocks, which is why results have the same bits on every run.
struct LoopLayout : MergedAxes {
  /// `shapes` has the run-time shape of each argument's base.
  void arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
               std::int64_t cost_per_element, bool may_step_down_rows);
  void arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
               const RowLayout& rows);

  /// Whether each task needs its own copy of a reduction's result.
  [[nodiscard]] bool is_shared_by_tasks(std::size_t argument) const {
    return task_count > 1 && places[argument].strides[split_axis] == 0;
  }
  /// Along the split axis.
  [[nodiscard]] std::int64_t length_of(std::int64_t task) const {
    return std::min(task_length, extents[split_axis] - task * task_length);
  }
  /// Kernels run along it.
  [[nodiscard]] int lane_axis() const { return rank - 1; }
  /// With short rows: how far an argument moves from one to the next, in elements.
  [[nodiscard]] std::int64_t row_stride(std::size_t argument) const {
    return rank > 1 ? places[argument].strides[lane_axis() - 1] : 0;
  }

  std::int64_t element_count = 0;
  std::vector<Access> accesses;
  /// As in Kernel.
  std::int64_t short_row = 0;
  std::vector<bool> moves_with_rows;

  int split_axis = 0;
  std::int64_t task_count = 1;
  std::int64_t task_length = 0;  ///< Along the split axis.

 private:
  void merge_axes(const Strides& domain, int domain_rank);
  void choose_lane_axis(const LoopPlan& plan, std::int64_t cost_per_element,
                        bool may_step_down_rows);
  void find_short_rows(const LoopPlan& plan);
  void make_lane_axis(int axis);
  void find_accesses(const LoopPlan& plan);
  void split(const LoopPlan& plan, std::span<const Shape> shapes, std::int64_t cost_per_element);
};

}  // namespace stitch::detail
