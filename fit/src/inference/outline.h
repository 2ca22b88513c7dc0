#pragma once

#include <optional>
#include <vector>

#include "fit/src/inference/region.h"

// The edge of a region is followed by continuation. From a point on the edge, the next one is where
// a small circle around it enters the region. That is a search in one angle, which Newton's method
// makes quick and a bracket makes safe. Steps shrink where the edge bends. Where it bends even in
// the smallest step there is a corner, and the whole circle is searched.

namespace stitch::fit {

/// A point on the edge of a region.
struct Vertex {
  Vector2 place;
  /// The angle in which the edge goes on, with the region on its left.
  double heading = 0;
  bool at_limit = false;
  bool is_corner = false;
  bool converged = true;
  /// On a limit: how far ahead the slope of the profile says that it reaches the level.
  double clearance = HUGE_VAL;
  ProfilePoint point;
};

/// A closed line. It runs anticlockwise around a region, and clockwise around a hole.
using Outline = std::vector<Vertex>;

/// The line of the region's edge that goes through `start`. Throws ModelError if it does not close.
Outline follow_edge(Region& region, const RegionSample& start);

/// The point of the edge that lies at `fraction` of the way between neighbours of an outline.
Vertex edge_between(Region& region, const Vertex& from, const Vertex& to, double fraction);

/// The angle from `from` to `to`, between -pi and pi.
double turn_between(double from, double to);

}  // namespace stitch::fit
