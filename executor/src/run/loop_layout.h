#pragma once

#include "executor/src/run/loop_sizes.h"

namespace stitch::detail {

/// How a loop of known sizes walks through memory and is cut into tasks. It depends on sizes alone,
/// never on threads or clocks, which is why results have the same bits on every run.
struct LoopLayout : MergedAxes {
  /// `shapes` has the run-time shape of each argument's base.
  void arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
               std::int64_t cost_per_element);

  /// Whether each task needs its own copy of a reduction's result.
  [[nodiscard]] bool is_shared_by_tasks(std::size_t argument) const {
    return task_count > 1 && places[argument].strides[split_axis] == 0;
  }
  /// Kernels run along it.
  [[nodiscard]] int lane_axis() const { return rank - 1; }

  std::int64_t element_count = 0;
  std::vector<Access> accesses;

  int split_axis = 0;
  std::int64_t task_count = 1;
  std::int64_t task_length = 0;  ///< Along the split axis.

 private:
  void merge_axes(const Strides& domain, int domain_rank);
  void choose_lane_axis();
  void split(const LoopPlan& plan, std::span<const Shape> shapes, std::int64_t cost_per_element);
};

}  // namespace stitch::detail
