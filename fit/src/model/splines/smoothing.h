#pragma once

#include <stitch/fit/histogram.h>

#include <vector>

#include "fit/src/model/splines/polynomial.h"

// Polynomials through the centres of a histogram's bins.
//
// Straight lines have all their curvature in their kinks, where no event lies. Without it, a
// Hessian would make the error of a fitted scale too small by the root of 2. So at order 1 the
// second derivative of each piece is half the kinks at its ends, spread over its length.

namespace stitch::fit {

/// How the heights of an axis's bins make up a curve, piece by piece.
struct Stencils {
  /// The order is from 0 to 9, and below twice the number of bins.
  Stencils(const Axis& axis, int order);

  /// The ends of the pieces: the axis's edges for order 0, and else its ends and its bins' centres.
  std::vector<double> knots;
  /// In piece i, the bin bins[j][i] has the weight weights[j][i], a polynomial in the distance from
  /// knots[i]. j runs from 0 to the order.
  std::vector<std::vector<std::int64_t>> bins;
  std::vector<std::vector<Polynomial>> weights;
  /// Likewise the second derivative that stands for the kinks. These are empty but for order 1.
  std::vector<std::vector<std::int64_t>> kink_bins;
  std::vector<std::vector<Polynomial>> kink_weights;
};

/// Zero, and so is its first derivative in `x`. Its second derivative is 1.
Value unit_curvature(const Value& x);

/// That curve for a histogram of one axis. It is cut off at zero, and scaled to an area of 1.
struct SmoothedHistogram {
  /// Throws ModelError, which starts with `subject`, if it has no area.
  SmoothedHistogram(const Histogram& histogram, int order, std::string_view subject);

  std::vector<double> knots;
  std::vector<Polynomial> pieces;
  /// The second derivative that stands for the kinks in each piece. Empty but for order 1.
  std::vector<double> kinks;
  double mean = 0;
  double deviation = 0;
};

/// Such a curve on a graph. It is zero beyond its knots.
class CurveTable {
 public:
  /// The one of `curves` that the scalar `index` selects.
  CurveTable(const std::vector<SmoothedHistogram>& curves, const Value& index);

  [[nodiscard]] Value operator()(const Value& x) const;
  /// Both ends are finite, and in either order. It is never negative.
  [[nodiscard]] Value area(const Value& from, const Value& to) const;

 private:
  // But for the knots, the tables have an entry for each piece, and one for each side.
  Value knots_;
  Value starts_;
  Value areas_before_;
  Value kinks_;  // Empty if there are none.
  std::vector<Value> heights_;
  std::vector<Value> areas_;
};

}  // namespace stitch::fit
