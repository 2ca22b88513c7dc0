#include "executor/src/run/loop_walk.h"

#include <algorithm>

#include "executor/src/kernel/accumulator.h"

namespace stitch::detail {
namespace {

// Stages take blocks long enough to repay a call for each, but keep their panel within a cache.
constexpr std::int64_t kMaxStagedBlock = 512;
constexpr std::int64_t kStagePanelDoubles = 1 << 20;

std::int64_t block_for(std::int64_t panel_rows) {
  if (panel_rows == 0) return kMaxElementsPerCall;
  const std::int64_t fitting = kStagePanelDoubles / panel_rows;
  return std::clamp(fitting - fitting % Executable::kMaxLanes, Executable::kMaxLanes,
                    kMaxStagedBlock);
}

}  // namespace

void TaskWalk::start(const LoopWalk& walk, std::int64_t task, double* columns) {
  walk_ = &walk;
  const LoopLayout& layout = walk.layout;
  origins_.resize(walk.arguments.size());
  for (std::size_t i = 0; i < origins_.size(); ++i) {
    const LoopWalk::Argument& argument = walk.arguments[i];
    const Strides& strides = layout.places[i].strides;
    std::intptr_t base = argument.address;
    std::int64_t first = layout.places[i].offset;
    if (argument.totals != nullptr) base = argument.totals->address(task);
    if (argument.is_errors) base += argument.totals->error_distance();
    if (argument.is_columns) {
      base = reinterpret_cast<std::intptr_t>(columns);
    } else {
      first += task * layout.task_length * strides[layout.split_axis];
    }
    origins_[i] = {base + first * argument.element_bytes,
                   argument.table_size >= 0 ? argument.table_size : strides[layout.lane_axis()],
                   layout.row_stride(i) * argument.element_bytes};
  }

  block_ = block_for(walk.panel_rows);
  panel_.reserve(walk.panel_rows * Panel::stride_for(block_));
  for (const LoopWalk::Call& call : walk.calls)
    lanes_.reserve(std::ssize(call.arguments) * Executable::kMaxLanes);
  current_.clear();
  moving_.clear();
  across_lanes_.clear();
  ends_.clear();
  for (const LoopWalk::Call& call : walk.calls) add_call(call);
}

void TaskWalk::add_call(const LoopWalk::Call& call) {
  const std::size_t first = current_.size();
  current_.resize(first + call.arguments.size());
  double* lanes = lanes_.data();
  for (std::size_t k = 0; k < call.arguments.size(); ++k) {
    const std::uint32_t argument = call.arguments[k];
    if (argument >= origins_.size()) {
      const double* row = panel_.data() + (argument - origins_.size()) * Panel::stride_for(block_);
      current_[first + k] = {reinterpret_cast<std::intptr_t>(row), 1};
      continue;
    }
    const LoopWalk::Argument& own = walk_->arguments[argument];
    if (own.totals == nullptr || walk_->layout.accesses[argument] != Access::kFixed ||
        (walk_->has_short_rows && walk_->layout.moves_with_rows[argument])) {
      follow(first + k, argument);
      continue;
    }
    current_[first + k] = {reinterpret_cast<std::intptr_t>(lanes), 0};
    if (!own.is_errors) {
      const auto target = static_cast<std::uint32_t>(current_.size());
      current_.emplace_back();
      follow(target, argument);
      across_lanes_.push_back({own.totals, target, lanes, nullptr});
    } else if (call.executable->has_lane_errors()) {
      across_lanes_.back().errors = lanes;
    }
    lanes += Executable::kMaxLanes;
  }
  ends_.push_back({current_.size(), across_lanes_.size()});
}

void TaskWalk::follow(std::uint32_t slot, std::uint32_t argument) {
  const LoopLayout& layout = walk_->layout;
  const Strides& strides = layout.places[argument].strides;
  current_[slot] = origins_[argument];
  if (layout.rank == 1 && strides[0] == 0) return;
  moving_.push_back({slot, argument, origins_[argument].row_bytes});
}

void TaskWalk::move_to(const Strides& index) {
  const LoopLayout& layout = walk_->layout;
  for (const auto& [slot, argument, bytes_per_row] : moving_) {
    std::int64_t distance = 0;
    for (int axis = 0; axis < layout.rank; ++axis)
      distance += index[axis] * layout.places[argument].strides[axis];
    current_[slot].address =
        origins_[argument].address + distance * walk_->arguments[argument].element_bytes;
  }
}

void TaskWalk::add_lanes(std::size_t first, std::size_t end, std::int64_t lanes) const {
  for (const auto& [totals, target, values, errors] :
       std::span(across_lanes_).subspan(first, end - first))
    totals->add_lanes(current_[target], values, errors, lanes);
}

bool TaskWalk::run_rows(std::int64_t rows, std::int64_t count) {
  KernelArgument* const current = current_.data();
  while (true) {
    Ends first{};
    for (std::size_t call = 0; call < ends_.size(); first = ends_[call++]) {
      const Executable& executable = *walk_->calls[call].executable;
      if (!executable.run(current + first.current, count)) return false;
      add_lanes(first.across_lanes, ends_[call].across_lanes, std::min(count, executable.lanes()));
    }
    if (--rows <= 0) return true;
    for (const Moving& moving : moving_) current[moving.slot].address += moving.bytes_per_row;
  }
}

// A block of rows is taken vector by vector, while it is in the cache.
bool TaskWalk::run_short_rows(const Strides& extents) {
  const Executable& executable = *walk_->calls[0].executable;
  const int lane_axis = walk_->layout.lane_axis();
  const std::int64_t length = extents[lane_axis];
  Strides steps;
  steps.fill(1);
  steps[lane_axis] = executable.lanes();
  steps[lane_axis - 1] =
      kMaxElementsPerCall / std::clamp(length, executable.lanes(), 2 * Executable::kMaxLanes);
  Strides index{};
  for (int axis = 0; axis >= 0;) {
    walk_->context.check_cancelled();
    move_to(index);
    const auto next = [&](int along) {
      return std::min(steps[along], extents[along] - index[along]);
    };
    if (!executable.run_rows(current_.data(), next(lane_axis), next(lane_axis - 1))) return false;
    add_lanes(0, across_lanes_.size(), next(lane_axis));
    for (axis = lane_axis; axis >= 0 && (index[axis] += steps[axis]) >= extents[axis]; --axis)
      index[axis] = 0;
  }
  return true;
}

bool TaskWalk::run(std::int64_t length) {
  const LoopLayout& layout = walk_->layout;
  Strides extents = layout.extents;
  extents[layout.split_axis] = length;
  if (walk_->has_short_rows) return run_short_rows(extents);
  const int lane_axis = layout.lane_axis();
  const std::int64_t rows = lane_axis > 0 ? extents[lane_axis - 1] : 1;
  Strides index{};
  while (index[lane_axis] < extents[lane_axis]) {
    walk_->context.check_cancelled();
    // Lanes are powers of two, so a count that suits one call still does after the next cuts it.
    std::int64_t count = std::min(block_, extents[lane_axis] - index[lane_axis]);
    for (const LoopWalk::Call& call : walk_->calls) count = call.executable->next_count(count);
    // All rows take one block before the next, so that what they share stays in the cache.
    for (int axis = 0; axis >= 0;) {
      move_to(index);
      if (!run_rows(rows, count)) return false;
      for (axis = lane_axis - 2; axis >= 0 && ++index[axis] == extents[axis]; --axis)
        index[axis] = 0;
    }
    index[lane_axis] += count;
  }
  return true;
}

void TaskWalk::advance(std::int64_t length) {
  const LoopLayout& layout = walk_->layout;
  for (std::size_t i = 0; i < origins_.size(); ++i) {
    const LoopWalk::Argument& argument = walk_->arguments[i];
    if (argument.is_columns) continue;
    origins_[i].address +=
        length * layout.places[i].strides[layout.split_axis] * argument.element_bytes;
  }
}

}  // namespace stitch::detail
