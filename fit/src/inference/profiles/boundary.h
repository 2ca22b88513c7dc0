#pragma once

#include <optional>
#include <vector>

#include "fit/src/inference/profiles/region.h"

// The edge of a region is followed by continuation. From a point on the edge, the next one is where
// a small circle around it enters the region. That is a search in one angle, which Newton's method
// makes quick and a bracket makes safe. Steps shrink where the edge curves. Where it curves even in
// the smallest step there is a corner, and the whole circle is searched.
//
// The fit of the other parameters may have several minima, each with a profile of its own. The
// region is the union of theirs. When a lower one shows, the region learns of it and the boundary
// starts anew.

namespace stitch::fit {

/// A point on the edge of a region.
struct Vertex {
  Vector2 place;
  /// The angle in which the edge goes on, with the region on its left. It counts whole turns, so it
  /// rises by 2 pi around a region.
  double heading = 0;
  bool at_limit = false;
  bool is_corner = false;
  /// Whether the gradients of the profile, or a limit, have led here. They do not at a jump.
  bool is_smooth = false;
  bool converged = true;
  /// Whether it is not on the edge after all, as the fit has fallen into a lower minimum.
  bool is_stray = false;
  /// On a limit: how far ahead the derivative of the profile says that it reaches the level.
  double clearance = HUGE_VAL;
  ProfilePoint point;
};

/// A closed line. It runs anticlockwise around a region, and clockwise around a hole.
using Boundary = std::vector<Vertex>;

/// The line of the region's edge that a walk from `inside` in steps like `step` comes to. Throws
/// ModelError if it does not close.
Boundary follow_edge(Region& region, const RegionSample& inside, Vector2 step);

/// The point of the edge that lies at `fraction` of the way between neighbours of a boundary.
Vertex edge_between(Region& region, const Vertex& from, const Vertex& to, double fraction);

/// The angle from `from` to `to`, between -pi and pi.
double turn_between(double from, double to);

}  // namespace stitch::fit
