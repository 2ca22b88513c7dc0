#include "executor/src/run/loop_walk.h"

#include <algorithm>

#include "executor/src/kernel/accumulator.h"
#include "executor/src/run/tile_sums.h"
#include "graph/src/stop_check.h"

namespace stitch::detail {
namespace {

struct alignas(64) Lanes {
  std::array<std::byte, Executable::kMaxLanes * sizeof(double)> bytes;
};

// Per thread, so that a run allocates nothing.
struct Scratch {
  std::vector<KernelArgument> origins;  // At the first element of the task.
  std::vector<KernelArgument> current;
  std::vector<std::uint32_t> moving;
  std::vector<std::uint32_t> across_lanes;
  std::vector<Lanes> lanes;
  TileSums tiles;
};

void prepare(const LoopWalk& walk, std::int64_t task, Scratch& scratch) {
  const LoopLayout& layout = walk.layout;
  scratch.origins.resize(walk.arguments.size());
  scratch.moving.clear();
  scratch.across_lanes.clear();
  for (std::uint32_t i = 0; i < walk.arguments.size(); ++i) {
    const LoopWalk::Argument& argument = walk.arguments[i];
    const Strides& strides = layout.places[i].strides;
    std::intptr_t address =
        argument.totals != nullptr ? argument.totals->address(task) : argument.address;
    if (argument.is_errors) address += argument.totals->error_distance();
    const std::int64_t first =
        layout.places[i].offset + task * layout.task_length * strides[layout.split_axis];
    scratch.origins[i] = {
        address + first * argument.element_bytes,
        argument.table_size >= 0 ? argument.table_size : strides[layout.lane_axis()]};
    if (!walk.plan.arguments[i].is_in_kernel) continue;
    if (argument.totals != nullptr && layout.accesses[i] == Access::kFixed) {
      scratch.across_lanes.push_back(i);
    } else if (layout.rank > 1 || strides[0] != 0) {
      scratch.moving.push_back(i);
    }
  }
  scratch.current = scratch.origins;
  scratch.tiles.reset(walk.plan);
  for (std::size_t row = 0; row < walk.plan.panel_rows; ++row)
    scratch.current.push_back(scratch.tiles.panel_row(row));
  scratch.lanes.resize(std::max(scratch.lanes.size(), scratch.across_lanes.size()));
  for (std::size_t k = 0; k < scratch.across_lanes.size(); ++k) {
    scratch.current[scratch.across_lanes[k]].address =
        reinterpret_cast<std::intptr_t>(&scratch.lanes[k]);
  }
}

bool run_block(const LoopWalk& walk, const Strides& index, std::int64_t count, Scratch& scratch) {
  const auto at_index = [&](std::uint32_t argument) {
    std::int64_t distance = 0;
    for (int axis = 0; axis < walk.layout.rank; ++axis) {
      distance += index[axis] * walk.layout.places[argument].strides[axis];
    }
    return scratch.origins[argument].address + distance * walk.arguments[argument].element_bytes;
  };
  for (const std::uint32_t argument : scratch.moving)
    scratch.current[argument].address = at_index(argument);
  if (!walk.executable.run(scratch.current.data(), count)) return false;
  if (!walk.plan.tiles.empty()) scratch.tiles.add_block(walk.plan, *walk.tile_executable, count);

  const std::int64_t lanes = std::min(count, walk.executable.lanes());
  for (std::size_t k = 0; k < scratch.across_lanes.size(); ++k) {
    const std::uint32_t argument = scratch.across_lanes[k];
    const void* values = &scratch.lanes[k];
    const bool with_errors =
        argument + 1 < walk.arguments.size() && walk.arguments[argument + 1].is_errors;
    k += with_errors ? 1 : 0;
    const void* errors =
        with_errors && walk.executable.has_lane_errors() ? &scratch.lanes[k] : nullptr;
    walk.arguments[argument].totals->add_lanes({at_index(argument)}, values, errors, lanes);
  }
  return true;
}

void add_tile_sums(const LoopWalk& walk, const Scratch& scratch) {
  for (std::size_t tile = 0; tile < walk.plan.tiles.size(); ++tile) {
    for (const ProductTile::Target& target : walk.plan.tiles[tile].targets) {
      const double sum = scratch.tiles.sum(tile, target.cell) * (target.is_negated ? -1 : 1);
      walk.arguments[target.argument].totals->add_lanes(scratch.origins[target.argument], &sum,
                                                        nullptr, 1);
    }
  }
}

}  // namespace

bool LoopWalk::run_task(std::int64_t task) const {
  throw_if_asked_to_stop();
  thread_local Scratch own_scratch;
  Scratch& scratch = own_scratch;
  prepare(*this, task, scratch);

  Strides extents = layout.extents;
  extents[layout.split_axis] =
      std::min(layout.task_length, extents[layout.split_axis] - task * layout.task_length);
  const int lane_axis = layout.lane_axis();
  const std::int64_t block = plan.tiles.empty() ? kMaxElementsPerCall : TileSums::kBlock;
  Strides index{};
  while (index[lane_axis] < extents[lane_axis]) {
    context.check_cancelled();
    // All rows take one block before the next, so that what they share stays in the cache.
    const std::int64_t count =
        executable.next_count(std::min(block, extents[lane_axis] - index[lane_axis]));
    for (int axis = 0; axis >= 0;) {
      if (!run_block(*this, index, count, scratch)) return false;
      for (axis = lane_axis - 1; axis >= 0 && ++index[axis] == extents[axis]; --axis)
        index[axis] = 0;
    }
    index[lane_axis] += count;
  }
  add_tile_sums(*this, scratch);
  return true;
}

}  // namespace stitch::detail
