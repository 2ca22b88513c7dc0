#pragma once

#include <deque>

#include "executor/src/routine/builder.h"

// An array is walked in tiles. Loops go from tile to tile, and the code for one tile is unrolled,
// in packs of as many elements as a register holds.

namespace stitch::detail::routine {

using Dims = std::vector<std::int64_t>;

/// That of a loop over tiles.
struct Counter {
  Id value;
  std::int64_t first;
  std::int64_t last;
};

/// Along one axis, lane i is at `at[i]` plus `scale` times the counter, if there is one.
struct Coordinate {
  PerLane<std::int64_t> at;
  const Counter* counter = nullptr;
  std::int64_t scale = 0;

  [[nodiscard]] std::int64_t on_first_trip(int lane) const {
    return at[lane] + (counter != nullptr ? scale * counter->first : 0);
  }
  [[nodiscard]] std::int64_t on_last_trip(int lane) const {
    return at[lane] + (counter != nullptr ? scale * counter->last : 0);
  }
};

/// The elements of one pack.
struct Position {
  int lanes = 1;
  std::vector<Coordinate> axes;

  [[nodiscard]] bool is_static() const;
  /// Zero in each lane.
  [[nodiscard]] Coordinate start() const { return {PerLane<std::int64_t>(lanes)}; }
  /// With these of its lanes, which may repeat.
  [[nodiscard]] Position with_lanes(const PerLane<int>& chosen) const;
  /// In an operand of that shape, which broadcasts.
  [[nodiscard]] Position in_operand(const Shape& operand) const;
  /// How far each lane is from the array's start, if all counters are zero.
  [[nodiscard]] PerLane<std::int64_t> offsets(const Shape& shape) const;
};

struct Tile {
  Position origin;
  Dims extents;
};

/// Thrown if a pack would fall into different parts of an array on different trips, as at the edge
/// of a padding. The loop is then made again, as two.
struct Cut {
  const Counter* counter;
  std::int64_t at;  ///< The first trip of the second.
};

std::int64_t product_of(std::span<const std::int64_t> dims);
/// Whole rows as far as `capacity` elements allow, and else a part of one.
Dims leading_tile(std::span<const Dim> dims, std::int64_t capacity);
/// The packs of a tile in row-major order. `shape` is that of a full one.
std::vector<Position> packs_of(const Tile& tile, const Dims& shape);
/// All of an array as one tile.
Tile whole_tile(std::span<const Dim> dims);

class Tiles {
 public:
  explicit Tiles(Builder& builder) : b_(builder) {}

  /// Makes the loops over an array, and visits each different tile in them. They go in row-major
  /// order.
  void walk(std::span<const Dim> dims, const Dims& tile,
            const std::function<void(const Tile&)>& visit);

 private:
  struct Walk {
    std::span<const Dim> dims;
    const Dims& extents;
    const std::function<void(const Tile&)>& visit;
    Tile tile;
  };
  void walk_axis(Walk& walk, std::size_t axis);
  void walk_trips(Walk& walk, std::size_t axis, std::int64_t first, std::int64_t& end);

  Builder& b_;
  std::deque<Counter> counters_;
};

}  // namespace stitch::detail::routine
