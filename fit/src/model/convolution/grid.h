#pragma once

#include <functional>
#include <string>

#include "fit/src/model/integration/integral.h"
#include "fit/src/model/integration/quadrature.h"

// A convolution by FFT. One part is smooth, and is sampled on a grid. The other may have steps,
// peaks and singularities: it has an adaptive rule of its own, whose nodes are spread onto the grid
// by B-splines. A filter undoes the blur of those splines, and of the ones that read the result.
//
// The grid stands in for the direct integral only where it agrees with it and costs less. The
// direct one is checked at all points of the table, so it can take over at any of them in any run.

namespace stitch::fit {

/// The number of grid points that a B-spline covers.
inline constexpr int kSplineWidth = 8;

struct GridPart {
  std::function<Height(const Value&)> at;
  /// It is zero outside.
  Range range;
  /// As in a Span.
  std::vector<double> cuts;
};

struct GridConvolution {
  std::string subject;
  GridPart rough;
  /// Its range is finite.
  GridPart smooth;
  /// Where the result is wanted.
  Range seen;
  /// The direct integral at some points.
  std::function<Height(const Value&)> direct;
};

/// The convolution at the nodes of a table; see TableValues.
Height convolve_on_grid(Stitcher& stitcher, const GridConvolution& convolution, const Value& seen,
                        const Value& is_checking);

/// What a session's rule says of the grid. The first array of it has these numbers in this order.
struct GridSettings {
  Range rough_window;
  /// Its ends are grid points.
  Range smooth_window;
  /// The grid is not used in a run in which the smooth part exceeds either of these. So a width
  /// that shrinks, or a peak that leaves the window, goes back to the direct integral.
  double most_curvature = 0;
  double most_at_ends = 0;
  /// Where the grid has been found accurate.
  Range accurate;
};

/// The nodes from which the grid is chosen.
struct GridChecks {
  Range rough_range;
  Range smooth_range;
  Range seen;
  /// At the grid points in its window, over the largest.
  Value smooth_values;
  /// The sum of the sizes of its second differences, over that of its own.
  Value curvature;
  Value at_ends;
  Value is_trusted;
  /// The points of the table, and the results there. That of the grid is NaN where it is too small.
  Value points;
  Value direct_logs;
  Value grid_logs;
  /// How many the direct integral has for each point.
  Value direct_nodes;
};

/// A rule has the arrays of the rough part's nodes, the settings, the weights of the smooth part's
/// samples, and the filter. With this one the grid is idle.
RuleArrays idle_grid(const GridChecks& checks);
/// Keeps the grid if it is still accurate, or else chooses another or none.
void refine_grid(const GridChecks& checks, Refinement& refinement);

}  // namespace stitch::fit
