#pragma once

#include "executor/src/plan/plan.h"
#include "executor/src/run/frame.h"
#include "ops/src/shapes/strided.h"

// The sizes of a loop in one run, on any device.

namespace stitch::detail {

/// The size of each axis of the domain, from the loop's sources at `locations`. Throws ShapeError
/// if two disagree.
Strides measure_domain(const LoopPlan& plan, std::span<const Location> locations, Frame& frame);

/// The shape of each argument's base, other than those of tables. Throws if sizes are absurd.
void find_argument_shapes(const LoopPlan& plan, const Strides& domain, std::vector<Shape>& shapes);

/// Where a loop finds the elements of one argument, in elements.
struct ArgumentPlace {
  std::int64_t offset = 0;
  Strides strides{};
};

/// With a stride for each axis of the domain.
ArgumentPlace place_of(const View& view, const Shape& base_shape);

/// The axes along which a loop walks: those of its domain, merged where memory allows.
struct MergedAxes {
  int rank = 0;
  Strides extents{};
  /// Per argument, with strides along these axes.
  std::vector<ArgumentPlace> places;

  /// Appends an axis of the domain, along which each argument has the strides in `in_domain`. It
  /// joins the last axis, unless that is before `first_open` or some argument would have to jump.
  void append(int axis, std::int64_t size, std::span<const ArgumentPlace> in_domain,
              int first_open = 0);
};

std::string bad_index_message(const Node& table, std::int64_t index, std::int64_t size);

}  // namespace stitch::detail
