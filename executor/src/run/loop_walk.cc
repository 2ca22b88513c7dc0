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
                   argument.table_size >= 0 ? argument.table_size : strides[layout.lane_axis()]};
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
  const LoopLayout& layout = walk_->layout;
  double* lanes = lanes_.data();
  for (const std::uint32_t argument : call.arguments) {
    if (argument >= origins_.size()) {
      const double* row = panel_.data() + (argument - origins_.size()) * Panel::stride_for(block_);
      current_.push_back({reinterpret_cast<std::intptr_t>(row), 1});
      continue;
    }
    current_.push_back(origins_[argument]);
    if (walk_->arguments[argument].totals != nullptr &&
        layout.accesses[argument] == Access::kFixed) {
      across_lanes_.push_back(argument);
      current_.back().address = reinterpret_cast<std::intptr_t>(lanes);
      lanes += Executable::kMaxLanes;
    } else if (layout.rank > 1 || layout.places[argument].strides[0] != 0) {
      moving_.push_back({static_cast<std::uint32_t>(current_.size() - 1), argument});
    }
  }
  ends_.push_back({current_.size(), moving_.size(), across_lanes_.size()});
}

std::intptr_t TaskWalk::address(std::uint32_t argument, const Strides& index) const {
  std::int64_t distance = 0;
  for (int axis = 0; axis < walk_->layout.rank; ++axis) {
    distance += index[axis] * walk_->layout.places[argument].strides[axis];
  }
  return origins_[argument].address + distance * walk_->arguments[argument].element_bytes;
}

bool TaskWalk::run_block(const Strides& index, std::int64_t count) {
  Ends first{};
  for (std::size_t call = 0; call < ends_.size(); first = ends_[call++]) {
    const Ends& end = ends_[call];
    for (std::size_t k = first.moving; k < end.moving; ++k)
      current_[moving_[k].slot].address = address(moving_[k].argument, index);
    const Executable& executable = *walk_->calls[call].executable;
    if (!executable.run(current_.data() + first.current, count)) return false;
    add_lanes(std::span(across_lanes_).first(end.across_lanes).subspan(first.across_lanes),
              executable, index, count);
  }
  return true;
}

void TaskWalk::add_lanes(std::span<const std::uint32_t> reductions, const Executable& executable,
                         const Strides& index, std::int64_t count) {
  const std::span<const LoopWalk::Argument> arguments = walk_->arguments;
  const std::int64_t used = std::min(count, executable.lanes());
  for (std::size_t k = 0; k < reductions.size(); ++k) {
    const std::uint32_t argument = reductions[k];
    const double* values = lanes_.data() + k * Executable::kMaxLanes;
    const bool with_errors = argument + 1 < arguments.size() && arguments[argument + 1].is_errors;
    k += with_errors ? 1 : 0;
    const void* errors =
        with_errors && executable.has_lane_errors() ? values + Executable::kMaxLanes : nullptr;
    arguments[argument].totals->add_lanes({address(argument, index)}, values, errors, used);
  }
}

bool TaskWalk::run(std::int64_t length) {
  const LoopLayout& layout = walk_->layout;
  Strides extents = layout.extents;
  extents[layout.split_axis] = length;
  const int lane_axis = layout.lane_axis();
  Strides index{};
  while (index[lane_axis] < extents[lane_axis]) {
    walk_->context.check_cancelled();
    // Lanes are powers of two, so a count that suits one call still does after the next cuts it.
    std::int64_t count = std::min(block_, extents[lane_axis] - index[lane_axis]);
    for (const LoopWalk::Call& call : walk_->calls) count = call.executable->next_count(count);
    // All rows take one block before the next, so that what they share stays in the cache.
    for (int axis = 0; axis >= 0;) {
      if (!run_block(index, count)) return false;
      for (axis = lane_axis - 1; axis >= 0 && ++index[axis] == extents[axis]; --axis)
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
