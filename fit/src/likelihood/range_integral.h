#pragma once

#include <stitch/fit/fit_range.h>

#include <vector>

#include "fit/src/model/density_node.h"

namespace stitch::fit {

/// The integral of a density over a fit range. It follows sums and products down to the factors
/// that the range cuts, so the others cost nothing, and their conditions do not enter.
///
/// It holds the observables' ranges and the density's parts as they are when it is made.
class RangeIntegral {
 public:
  /// Passes over names that are no observables of `density`. Throws ModelError if nothing is left
  /// of one that is.
  RangeIntegral(Density density, const FitRange& range);

  /// Whether the range leaves out any of the density.
  [[nodiscard]] bool cuts() const { return form_ != Form::kWhole; }
  /// Those of the density, with what is left of their ranges.
  [[nodiscard]] const std::vector<Observable>& observables() const { return observables_; }
  /// Those that the integral depends on.
  [[nodiscard]] const std::vector<Observable>& conditions() const { return conditions_; }
  /// For a Poisson distribution that is cut: the same, on what is left of its range.
  [[nodiscard]] const std::optional<Density>& truncated() const { return truncated_; }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Point& given) const;
  /// The density, normalised in the range.
  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const;
  /// The expected number of events. The density must be extended, and `conditions` empty.
  [[nodiscard]] Height count(Stitcher& stitcher) const;
  /// Zero at simulated events beyond the range, which sums over them do not leave out.
  [[nodiscard]] Height masked(const Point& point, Height height) const;

 private:
  enum class Form : std::uint8_t { kWhole, kBoxes, kNumeric, kCounts, kSum, kProduct };

  void split_sum(const FitRange& range);
  void split_product(const FitRange& range);
  void add_conditions(const std::vector<Observable>& more);
  [[nodiscard]] std::vector<Box> boxes(const Stitcher& stitcher) const;
  [[nodiscard]] Integral shape_integral(Stitcher& stitcher, const Point& point) const;
  [[nodiscard]] Height sum_of_parts(Stitcher& stitcher, const Point& given) const;
  [[nodiscard]] Height product_of_parts(Stitcher& stitcher, const Point& given) const;

  Density density_;
  Form form_ = Form::kWhole;
  std::vector<Observable> observables_;
  std::vector<Observable> conditions_;
  std::optional<Density> truncated_;
  /// The summands, or the factors that are cut and give no conditions.
  std::vector<RangeIntegral> parts_;
  std::vector<Quantity> coefficients_;
  /// The factors whose observables are conditions of those, and must be integrated over.
  std::vector<Density> givers_;
};

}  // namespace stitch::fit
