#pragma once

#include <stitch/fit/density.h>
#include <stitch/fit/histogram.h>

#include <cstdint>
#include <vector>

// Piecewise polynomials: splines, and histograms that are smoothed, shifted or morphed.

namespace stitch::fit {

/// A cubic B-spline of `x`, such as an acceptance.
///
/// The knots rise, and include both ends once. There are two coefficients more than knots; an array
/// stands for its elements. The spline starts at the first coefficient, ends at the last, and stays
/// at those values beyond the knots. It lies between the smallest and the largest coefficient.
class STITCH_API Spline : public Quantity {
 public:
  /// Throws ModelError unless there are at least two finite knots, and the right number of
  /// coefficients.
  Spline(const Quantity& x, std::vector<double> knots, const std::vector<Quantity>& coefficients);

  [[nodiscard]] Quantity x() const;
  [[nodiscard]] const std::vector<double>& knots() const { return knots_; }
  [[nodiscard]] std::vector<Quantity> coefficients() const;

 private:
  std::vector<double> knots_;
};

/// That spline over its integral on the ranges of `x`, which are finite. Only the ratios of the
/// coefficients matter, so make one a number.
[[nodiscard]] STITCH_API Density spline_density(const Quantity& x, std::vector<double> knots,
                                                const std::vector<Quantity>& coefficients);

/// A smoothed `histogram_template`: polynomials of degree `order`, from 0 to 9, through the heights
/// of the nearest bins at their centres, as in RooHistPdf. Bins are mirrored at the ends of an
/// axis. It is 0 beyond the axes, and where a polynomial dips below 0.
///
/// `x` has an entry for each axis, which may be a function such as (m - shift) / scale. The
/// histogram should then reach as far as the function can. Entries go to the axes that are named
/// like their observables, or else in their order.
[[nodiscard]] STITCH_API Density interpolated_template(std::vector<Quantity> x,
                                                       const Histogram& histogram, int order = 1);

enum class Morphing : std::uint8_t {
  /// Moves and stretches the templates to an interpolated mean and standard deviation before it
  /// adds them, so that a peak moves. This is moment morphing.
  kHorizontal,
  /// Adds them as they are, so that one peak falls while the other rises.
  kVertical,
};

/// A density that is the `interpolated_template` of histograms[i] when `parameter` is at values[i].
/// Between two values it is made of those two templates, each of area 1 on its own axis, with
/// weights that are linear in the parameter. Beyond the outer values the weights go on linearly.
///
/// The values rise. Each histogram has one axis, and may have bins of its own.
[[nodiscard]] STITCH_API Density morphed_template(const Quantity& x, const Quantity& parameter,
                                                  std::vector<double> values,
                                                  const std::vector<Histogram>& histograms,
                                                  Morphing morphing = Morphing::kHorizontal,
                                                  int order = 1);

}  // namespace stitch::fit
