#include "executor/src/routine/tiles.h"

#include <algorithm>
#include <numeric>

#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail::routine {
namespace {

// Moves to the next index in row-major order. False after the last.
bool step_index(Dims& index, const Dims& steps, const Dims& ends) {
  for (std::size_t axis = index.size(); axis-- > 0; index[axis] = 0) {
    index[axis] += steps[axis];
    if (index[axis] < ends[axis]) return true;
  }
  return false;
}

}  // namespace

bool Position::is_static() const {
  return std::ranges::all_of(axes, [](const Coordinate& axis) { return axis.counter == nullptr; });
}

Position Position::with_lanes(const PerLane<int>& chosen) const {
  Position part{static_cast<int>(chosen.size()), axes};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    part.axes[axis].at.clear();
    for (const int lane : chosen) part.axes[axis].at.push_back(axes[axis].at[lane]);
  }
  return part;
}

Position Position::in_operand(const Shape& operand) const {
  Position own{lanes, {axes.end() - operand.rank(), axes.end()}};
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand[axis] == 1) own.axes[axis] = start();
  }
  return own;
}

PerLane<std::int64_t> Position::offsets(const Shape& shape) const {
  const Strides strides = row_major_strides(shape);
  PerLane<std::int64_t> distances(lanes);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    for (int lane = 0; lane < lanes; ++lane) distances[lane] += axes[axis].at[lane] * strides[axis];
  }
  return distances;
}

std::int64_t product_of(std::span<const std::int64_t> dims) {
  return std::reduce(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies());
}

Dims leading_tile(std::span<const Dim> dims, std::int64_t capacity) {
  Dims tile(dims.size());
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    tile[axis] = std::min(dims[axis], capacity);
    capacity /= tile[axis];
  }
  return tile;
}

Tile whole_tile(std::span<const Dim> dims) {
  return {{1, std::vector<Coordinate>(dims.size(), {{0}})}, {dims.begin(), dims.end()}};
}

std::vector<Position> packs_of(const Tile& tile, const Dims& shape) {
  const std::size_t rank = shape.size();
  std::vector<Position> packs;
  Dims corner(rank);
  do {
    Dims ends(rank);
    for (std::size_t axis = 0; axis < rank; ++axis)
      ends[axis] = std::min(shape[axis], tile.extents[axis] - corner[axis]);
    Position& pack = packs.emplace_back(tile.origin.with_lanes(PerLane<int>(product_of(ends))));
    Dims index(rank);
    for (int lane = 0; lane < pack.lanes; ++lane, step_index(index, Dims(rank, 1), ends)) {
      for (std::size_t axis = 0; axis < rank; ++axis)
        pack.axes[axis].at[lane] += corner[axis] + index[axis];
    }
  } while (step_index(corner, shape, tile.extents));
  return packs;
}

void Tiles::walk(std::span<const Dim> dims, const Dims& tile,
                 const std::function<void(const Tile&)>& visit) {
  Walk walk{dims, tile, visit, whole_tile(dims)};
  walk_axis(walk, 0);
}

void Tiles::walk_axis(Walk& walk, std::size_t axis) {
  if (axis == walk.dims.size()) return walk.visit(walk.tile);
  const std::int64_t extent = walk.extents[axis];
  const auto [count, rest] = std::div(walk.dims[axis], extent);
  for (std::int64_t first = 0, end = count; first < count; first = std::exchange(end, count)) {
    walk.tile.extents[axis] = extent;
    walk_trips(walk, axis, first, end);
  }
  if (rest == 0) return;
  walk.tile.origin.axes[axis] = {{count * extent}};
  walk.tile.extents[axis] = rest;
  walk_axis(walk, axis + 1);
}

// Takes as many of the trips as one loop can, and leaves `end` behind the last.
void Tiles::walk_trips(Walk& walk, std::size_t axis, std::int64_t first, std::int64_t& end) {
  while (end - first > 1) {
    Counter& counter = counters_.emplace_back(Counter{0, first, end - 1});
    const Register trip = b_.variable(b_.integer(first));
    try {
      return b_.loop([&] {
        counter.value = b_.get(trip);
        walk.tile.origin.axes[axis] = {{0}, &counter, walk.extents[axis]};
        walk_axis(walk, axis + 1);
        const Id next = b_.plus(counter.value, b_.integer(1));
        b_.set(trip, next);
        return b_.scalar(kLess, {next, b_.integer(end)}, DType::kBool);
      });
    } catch (const Cut& cut) {
      if (cut.counter != &counter) throw;
      end = cut.at;
    }
  }
  walk.tile.origin.axes[axis] = {{first * walk.extents[axis]}};
  walk_axis(walk, axis + 1);
}

}  // namespace stitch::detail::routine
