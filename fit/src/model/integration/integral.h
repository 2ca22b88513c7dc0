#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fit/src/model/height.h"
#include "fit/src/model/integration/rules.h"
#include "fit/src/model/integration/samples.h"
#include "fit/src/model/integration/span.h"
#include "fit/src/model/stitcher.h"

// The one integrator. It cuts each axis at the edges and peaks that the integrand's graph shows,
// and `Meshes` chooses the rule between the cuts.

namespace stitch::fit {

using Integrand = std::function<Height(const Point&)>;

struct Integral {
  /// For messages, such as "the normalisation of 'signal'".
  std::string subject;
  std::vector<Span> spans;
  /// Each array that the integrand uses comes to it from here.
  Point conditions;
  /// It is called a few times: to read its form, and for the nodes.
  Integrand integrand;
  Rows rows = Rows::kEach;
  /// Says that the integrand has no features but at the bounds, which saves looking for them.
  bool is_smooth = false;
};

/// It has the shape that the conditions and the bounds broadcast to.
Height integrate(Stitcher& stitcher, const Integral& integral);

/// Panels on which a function of one variable without conditions is smooth. `stitcher` is new.
Ranges smooth_panels(Stitcher& stitcher, const Integral& integral);

Bounds bounds_of(const Stitcher& stitcher, Range range);
/// Runs over sorted ranges.
Span span_of(const Stitcher& stitcher, std::string name, const std::vector<Range>& ranges);
/// The point with a last axis of size 1 added to each array, for nodes to broadcast along.
Point with_node_axis(const Point& point);

}  // namespace stitch::fit
