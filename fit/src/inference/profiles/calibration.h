#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "fit/src/inference/profiles/centre.h"

// A likelihood rises by 1/2 at one standard deviation. A weighted loss, or least squares with
// unknown errors, rises by 1/2 times a scale: the true variance over that which its curvature
// implies.

namespace stitch::fit {

/// The scale in a plane of two parameters. Weights may stretch one error more than the other, so it
/// depends on the direction d from the best fit: it is d'Pd / d'Qd, where P is the curvature of the
/// profile and Q the inverse of the true covariance.
struct PlaneScale {
  using Symmetric = std::array<double, 3>;  // xx, xy, yy
  Symmetric curvature = {1, 0, 1};
  Symmetric precision = {1, 0, 1};

  [[nodiscard]] double at(double dx, double dy) const;
  /// The gradient of its logarithm.
  [[nodiscard]] std::array<double, 2> gradient(double dx, double dy) const;
};

/// The scales of profiles near one point. Parameters are given by their place among all.
class Calibration {
 public:
  /// `errors` are those of the fit. `values` is a minimum in the free parameters.
  Calibration(const ProfileCentre& centre, ErrorMethod errors, std::span<const double> values);
  Calibration(const ProfileCentre& centre, ErrorMethod errors)
      : Calibration(centre, errors, centre.values) {}

  /// Whether the scales come from derivatives, and so depend on the point and the parameter.
  static bool uses_sandwich(const Evaluator& evaluator, ErrorMethod errors);

  /// These throw ModelError if there is no positive scale, as without degrees of freedom.
  [[nodiscard]] double scale(std::size_t parameter) const;
  [[nodiscard]] PlaneScale scale(std::size_t x, std::size_t y) const;

  /// Newton's step to the minimum of the profile in a parameter. It is 0 within a tenth of a
  /// standard deviation, and where the profile does not curve up. Only with `uses_sandwich`.
  [[nodiscard]] double step_to_minimum(std::size_t parameter) const;

 private:
  [[nodiscard]] bool is_curved(std::size_t parameter, double curvature) const;
  [[nodiscard]] double checked_common_scale() const;

  /// The scatter, or else the typical weight, which serves where a profile has no curvature.
  double common_scale_ = 1;
  // These cover all parameters, and are empty without `uses_sandwich`.
  numeric::Iterate point_;
  numeric::Box movable_;
  numeric::SymmetricMatrix sandwich_;
  /// Of the parameters with breaks, whose second derivatives say nothing.
  std::map<std::size_t, double> break_scales_;
};

}  // namespace stitch::fit
