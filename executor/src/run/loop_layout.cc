#include "executor/src/run/loop_layout.h"

#include <algorithm>

namespace stitch::detail {
namespace {

// A shorter row leaves most lanes idle, so a longer axis is walked with strides instead.
constexpr std::int64_t kMinRow = 16;
// In units of Kernel::cost times elements. The least is some microseconds, to pay for waking a
// thread.
constexpr double kMinTaskWork = 4e5;
constexpr double kAmpleTaskWork = 5e7;
constexpr double kUsualTasks = 128;
constexpr double kMaxTasks = 4096;
// Each element of a task's own copy of a result should stand for this many terms.
constexpr std::int64_t kMinTermsPerCopy = 32;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace

void LoopLayout::arrange(const LoopPlan& plan, const Strides& domain, std::span<const Shape> shapes,
                         std::int64_t cost_per_element) {
  places.resize(plan.arguments.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i] = place_of(plan.arguments[i].view, shapes[i]);
  }
  merge_axes(domain, plan.domain.rank());
  choose_lane_axis();
  split(plan, shapes, cost_per_element);

  accesses.assign(places.size() + plan.panel_rows, Access::kContiguous);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::int64_t stride = places[i].strides[lane_axis()];
    if (stride == 0 && plan.arguments[i].code != Code::kStore) {
      accesses[i] = Access::kFixed;
    } else {
      accesses[i] = stride <= 1 ? Access::kContiguous : Access::kStrided;
    }
  }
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

void LoopLayout::choose_lane_axis() {
  if (extents[lane_axis()] >= kMinRow) return;
  const auto longest = std::max_element(extents.begin(), extents.begin() + rank) - extents.begin();
  if (extents[longest] < 2 * extents[lane_axis()]) return;
  std::swap(extents[longest], extents[lane_axis()]);
  for (ArgumentPlace& argument : places)
    std::swap(argument.strides[longest], argument.strides[lane_axis()]);
}

void LoopLayout::split(const LoopPlan& plan, std::span<const Shape> shapes,
                       std::int64_t cost_per_element) {
  const double work = static_cast<double>(element_count) * static_cast<double>(cost_per_element);
  const double most = std::clamp(work / kAmpleTaskWork, kUsualTasks, kMaxTasks);
  auto wanted = static_cast<std::int64_t>(std::clamp(work / kMinTaskWork, 1.0, most));

  // Starting a task takes some work for each argument.
  wanted = std::clamp<std::int64_t>(element_count / std::ssize(places), 1, wanted);

  const auto granule = [&](int axis) { return axis == lane_axis() ? Executable::kMaxLanes : 1; };
  const auto pieces = [&](int axis) { return std::min(wanted, extents[axis] / granule(axis)); };
  split_axis = 0;
  for (int axis = 1; axis < rank; ++axis) {
    if (pieces(axis) > pieces(split_axis)) split_axis = axis;
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!is_reduction(plan.arguments[i].code) || places[i].strides[split_axis] != 0) continue;
    const std::int64_t copy = std::max<std::int64_t>(1, shapes[i].element_count());
    wanted = std::clamp<std::int64_t>(element_count / (copy * kMinTermsPerCopy), 1, wanted);
  }
  const std::int64_t unit = granule(split_axis);
  task_length = std::max<std::int64_t>(1, divide_up(extents[split_axis], wanted * unit)) * unit;
  task_count = element_count == 0 ? 0 : divide_up(extents[split_axis], task_length);
}

}  // namespace stitch::detail
