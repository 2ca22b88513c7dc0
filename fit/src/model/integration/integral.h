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
// and `Meshes` chooses the rule between the cuts. Categories and simulated events are summed over
// (sums.h). Terms that do not change are integrated once (terms.h), and an integral for each event
// is interpolated in its conditions (conditions/).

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
  /// Says that a density is divided by it, so that it is not zero.
  bool is_normalisation = false;
  /// Set by `with_states_written_out`.
  bool has_states_written_out = false;
  /// If it is set, it receives a node for the scale of the integral's error: about the integral of
  /// the integrand's magnitude.
  Value* magnitude = nullptr;
};

/// It has the shape that the conditions and the bounds broadcast to.
Height integrate(Stitcher& stitcher, const Integral& integral);

/// The same, with a rule that runs for each row of the conditions.
Height integrate_each_row(Stitcher& stitcher, const Integral& integral);

/// Panels on which a function of one variable without conditions is smooth. `stitcher` is new.
Ranges smooth_panels(Stitcher& stitcher, const Integral& integral);

Bounds bounds_of(const Stitcher& stitcher, Range range);
/// Runs over sorted ranges.
Span span_of(const Stitcher& stitcher, std::string name, const std::vector<Range>& ranges);
/// Removes some spans, for an integrand to run over. Their bounds become conditions, and so gain
/// the axes of the other spans' nodes.
std::vector<Span> take_spans(Integral& integral, const std::function<bool(const Span&)>& is_taken);
/// Those spans, with the bounds that the integrand's point holds.
std::vector<Span> spans_at(std::vector<Span> spans, const Point& point);
/// Those of its coordinates that are no scalars. They are sorted, so that no graph depends on a
/// hash.
std::vector<std::string> names_of_arrays(const Point& point);
/// The point with a last axis of size 1 added to each array, for nodes to broadcast along.
Point with_node_axis(const Point& point);

}  // namespace stitch::fit
