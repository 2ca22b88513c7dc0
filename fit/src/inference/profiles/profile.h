#pragma once

#include <stitch/fit/profile.h>

#include <optional>
#include <vector>

#include "fit/src/inference/profiles/centre.h"

namespace stitch::fit {

/// A minimum with some parameters held, and the derivatives that predict the minima beside it.
struct ProfilePoint {
  std::vector<double> values;  ///< Of all parameters.
  double rise = 0;             ///< Of the loss, above the centre.
  bool converged = false;
  /// Per held parameter: the profile's derivative, and that of each parameter's best value. Both
  /// are 0 where they are not known.
  std::vector<double> gradient;
  std::vector<std::vector<double>> tangents;
};

/// Where a ray from the best fit leaves the region below a level.
struct Crossing {
  /// In multiples of the ray's direction. NaN if the search failed; infinite if the ray never
  /// leaves.
  double distance = 0;
  bool at_limit = false;
};

/// The profile of a loss in one or two parameters.
class Profile {
 public:
  /// `held` has the indices of one or two free parameters, or of one that is fixed.
  Profile(const ProfileCentre& centre, std::vector<std::size_t> held);

  [[nodiscard]] const ProfilePoint& origin() const { return origin_; }
  /// The profile where the held parameters are `place`, found from a point nearby.
  ProfilePoint at(std::span<const double> place, const ProfilePoint& neighbour);
  /// For free parameters. The search starts at `guess` times `direction`. It keeps a bracket, so it
  /// also finds where the profile jumps past the level or its domain ends.
  /// Throws ModelError if it finds a minimum below the centre.
  Crossing cross(std::span<const double> direction, double level, double guess);
  /// The held parameters at `distance` times `direction` from the centre, within their limits.
  [[nodiscard]] std::vector<double> along(std::span<const double> direction, double distance) const;
  /// Throws ModelError if `point` is below the centre by more than a small fraction of `level`.
  void refuse_lower_minimum(const ProfilePoint& point, double level) const;

 private:
  void add_derivatives(const numeric::Iterate& point, ProfilePoint& result) const;
  [[nodiscard]] std::vector<double> predict(std::span<const double> place,
                                            const ProfilePoint& neighbour) const;
  [[nodiscard]] bool is_negative() const;
  [[nodiscard]] double distance_to_limit(std::span<const double> direction) const;

  Fitter& fitter_;
  const ProfileCentre& centre_;
  std::vector<std::size_t> held_;
  std::vector<std::size_t>
      positions_;  // Of `held_` among the free parameters; none if it is fixed.
  ProfilePoint origin_;
};

/// Gives each parameter of `result`, the fitter's last fit, its profile interval or a warning.
void add_intervals(Fitter& fitter, FitResult& result);

}  // namespace stitch::fit
