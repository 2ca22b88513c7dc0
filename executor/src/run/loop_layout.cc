#include "executor/src/run/loop_layout.h"

#include <algorithm>

namespace stitch::detail {
namespace {

// A shorter row leaves lanes idle, so a longer axis may be walked with strides instead.
constexpr std::int64_t kMinRow = 16;
// Up to here, a call for each row would take a good part of the time.
constexpr std::int64_t kLongestShortRow = 256;
// In instructions: a strided element, and each of the two arguments of a total that a row adds to.
constexpr std::int64_t kStridedCost = 5;
constexpr std::int64_t kRowTotalCost = 25;
constexpr std::int64_t kUsualLanes = 8;
// What a row costs, as a number of elements added to a sum in memory: its calls, with a partial
// vector at its end, and combining the lanes of each reduction along it.
constexpr double kRowOverhead = 200;
constexpr double kLaneReductionOverhead = 50;
// In units of Kernel::cost times elements. The least is some microseconds, to pay for waking a
// thread.
constexpr double kMinTaskWork = 4e5;
// Starting and ending a task also takes time for each argument.
constexpr double kMinWorkPerArgument = 4e3;
constexpr double kAmpleTaskWork = 5e7;
constexpr double kUsualTasks = 128;
constexpr double kMaxTasks = 4096;
// Each element of a task's own copy of a result should stand for this many terms.
constexpr std::int64_t kMinTermsPerCopy = 32;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace

std::int64_t tasks_for(double work, std::size_t argument_count) {
  const double least =
      std::max(kMinTaskWork, kMinWorkPerArgument * static_cast<double>(argument_count));
  const double most = std::clamp(work / kAmpleTaskWork, kUsualTasks, kMaxTasks);
  return static_cast<std::int64_t>(std::clamp(work / least, 1.0, most));
}

void LoopLayout::arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
                         std::int64_t cost_per_element, bool may_step_down_rows) {
  places.resize(plan.arguments.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i] = place_of(plan.arguments[i].view, shapes[i]);
  }
  merge_axes(domain, plan.domain.rank());
  choose_lane_axis(plan, cost_per_element, may_step_down_rows);
  split(plan, shapes, cost_per_element);
  find_accesses(plan);
  if (may_step_down_rows) find_short_rows(plan);
}

void LoopLayout::arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
                         const RowLayout& rows) {
  rank = plan.domain.rank();
  extents = domain;
  ArgumentPlace in_panel{.offset = rows.first_column};
  std::int64_t width = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    in_panel.strides[axis] = axis == rows.row_axis ? 1 : width * rows.column_stride;
    if (axis != rows.row_axis) width *= domain[axis];
  }
  places.resize(plan.arguments.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const LoopArgument& argument = plan.arguments[i];
    places[i] = argument.is_columns ? in_panel : place_of(argument.view, shapes[i]);
    if (argument.is_columns) in_panel.offset += width * rows.column_stride;
  }
  make_lane_axis(rows.row_axis);
  element_count = width * domain[rows.row_axis];
  split_axis = lane_axis();
  task_length = rows.task_length;
  task_count = element_count == 0 ? 0 : divide_up(extents[split_axis], task_length);
  find_accesses(plan);
}

void LoopLayout::find_accesses(const LoopPlan& plan) {
  short_row = 0;
  moves_with_rows.clear();
  accesses.resize(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::int64_t stride = places[i].strides[lane_axis()];
    if (stride == 0 && plan.arguments[i].code != Code::kStore) {
      accesses[i] = Access::kFixed;
    } else if (stride <= 1) {
      accesses[i] = Access::kContiguous;
    } else {
      // One kernel serves all dynamic widths.
      const bool is_column = plan.arguments[i].code == Code::kLoad &&
                             stride < static_cast<int>(Access::kStrided) &&
                             dims_of(plan.arguments[i].view.base->shape()).back() > 0;
      accesses[i] = is_column ? static_cast<Access>(stride) : Access::kStrided;
    }
  }
}

void LoopLayout::find_short_rows(const LoopPlan& plan) {
  const std::int64_t length = extents[lane_axis()];
  if (rank == 1 || length > kLongestShortRow) return;
  // One kernel serves rows of all dynamic lengths.
  const bool is_static =
      plan.domain.is_static() || std::ranges::count(dims_of(plan.domain), length) > 0;
  short_row = is_static ? divide_up(length, 4) * 4 : kLongestShortRow;
  for (std::size_t i = 0; i < places.size(); ++i) moves_with_rows.push_back(row_stride(i) != 0);
}

void LoopLayout::merge_axes(const Strides& domain, int domain_rank) {
  rank = 0;
  element_count = 1;
  for (int axis = 0; axis < domain_rank; ++axis) {
    element_count *= domain[axis];
    // A vector keeps its axis, so that one kernel serves all its sizes.
    if (domain[axis] == 1 && (rank > 0 || axis + 1 < domain_rank)) continue;
    // Merged axes never outnumber those passed, so the strides can be overwritten in place.
    append(axis, domain[axis], places);
  }
}

void LoopLayout::choose_lane_axis(const LoopPlan& plan, std::int64_t cost_per_element,
                                  bool may_step_down_rows) {
  const auto longest = std::max_element(extents.begin(), extents.begin() + rank) - extents.begin();
  const std::int64_t length = extents[lane_axis()];
  if (rank > 1 && length < kMinRow && extents[longest] >= 2 * length) {
    // The instructions for one row, either way.
    std::int64_t by_rows = cost_per_element * divide_up(length, kUsualLanes);
    std::int64_t by_strides = cost_per_element * length / kUsualLanes;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Strides& strides = places[i].strides;
      const bool is_column = plan.arguments[i].code == Code::kLoad &&
                             strides[longest] < static_cast<int>(Access::kStrided);
      if (strides[longest] > 1) by_strides += (is_column ? 1 : kStridedCost) * length;
      if (is_reduction(plan.arguments[i].code) && strides[lane_axis() - 1] != 0)
        by_rows += kRowTotalCost;
    }
    const bool has_many_rows = extents[lane_axis() - 1] >= kMinRow;
    if (may_step_down_rows && has_many_rows && by_rows < by_strides) return;
    return make_lane_axis(static_cast<int>(longest));
  }

  // An outer product, such as events against components, needs no strides along either axis.
  const auto overhead = [&](int axis) {
    double per_row = kRowOverhead;
    double per_element = 0;
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (!is_reduction(plan.arguments[i].code) || plan.arguments[i].is_errors) continue;
      places[i].strides[axis] == 0 ? per_row += kLaneReductionOverhead : ++per_element;
    }
    return per_element + per_row / static_cast<double>(std::max<std::int64_t>(extents[axis], 1));
  };
  for (int axis = 0; axis < lane_axis(); ++axis) {
    const auto jumps = [&](const ArgumentPlace& argument) { return argument.strides[axis] > 1; };
    if (std::ranges::none_of(places, jumps) && overhead(axis) < overhead(lane_axis()))
      make_lane_axis(axis);
  }
}

void LoopLayout::make_lane_axis(int axis) {
  std::swap(extents[axis], extents[lane_axis()]);
  for (ArgumentPlace& argument : places)
    std::swap(argument.strides[axis], argument.strides[lane_axis()]);
}

void LoopLayout::split(const LoopPlan& plan, std::span<const Shape> shapes,
                       std::int64_t cost_per_element) {
  const double work = static_cast<double>(element_count) * static_cast<double>(cost_per_element);
  const std::int64_t wanted = tasks_for(work, places.size());
  const auto granule = [&](int axis) { return axis == lane_axis() ? Executable::kMaxLanes : 1; };
  const auto pieces = [&](int axis) {
    std::int64_t most = std::min(wanted, divide_up(extents[axis], granule(axis)));
    for (std::size_t i = 0; i < places.size() && most > 1; ++i) {
      if (!is_reduction(plan.arguments[i].code) || places[i].strides[axis] != 0) continue;
      const std::int64_t copy = std::max<std::int64_t>(1, shapes[i].element_count());
      most = std::min(most, element_count / (copy * kMinTermsPerCopy));
    }
    return std::max<std::int64_t>(most, 1);
  };
  split_axis = 0;
  for (int axis = 1; axis < rank; ++axis) {
    if (pieces(axis) > pieces(split_axis)) split_axis = axis;
  }
  const std::int64_t unit = granule(split_axis);
  task_length =
      std::max<std::int64_t>(1, divide_up(extents[split_axis], pieces(split_axis) * unit)) * unit;
  task_count = element_count == 0 ? 0 : divide_up(extents[split_axis], task_length);
}

}  // namespace stitch::detail
