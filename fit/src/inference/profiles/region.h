#pragma once

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "fit/src/inference/profiles/calibration.h"
#include "fit/src/inference/profiles/profile.h"

namespace stitch::fit {

/// A place or a direction in the plane of a Region.
struct Vector2 {
  double u = 0;
  double v = 0;

  static Vector2 unit(double angle) { return {std::cos(angle), std::sin(angle)}; }
  [[nodiscard]] double length() const { return std::hypot(u, v); }
  [[nodiscard]] double angle() const { return std::atan2(v, u); }

  friend Vector2 operator+(Vector2 a, Vector2 b) { return {a.u + b.u, a.v + b.v}; }
  friend Vector2 operator-(Vector2 a, Vector2 b) { return {a.u - b.u, a.v - b.v}; }
  friend Vector2 operator*(double factor, Vector2 a) { return {factor * a.u, factor * a.v}; }
  friend double dot(Vector2 a, Vector2 b) { return a.u * b.u + a.v * b.v; }
  friend double cross(Vector2 a, Vector2 b) { return a.u * b.v - a.v * b.u; }
};

/// A function that is positive outside a region, and its gradient, which may be NaN.
struct Excess {
  double value = 0;
  Vector2 gradient;
};

/// What a Region says of one place.
struct RegionSample {
  Vector2 place;
  /// The distance beyond the nearest limit.
  Excess over_limit;
  /// sqrt(rise / level) - 1, which is linear for a parabola.
  Excess over_level;
  /// False if a fit has failed, so that the place may be inside after all.
  bool is_certain = true;
  /// Far beyond a limit there is no fit, and this is empty.
  ProfilePoint point;

  [[nodiscard]] bool is_near_limit() const { return over_limit.value >= over_level.value; }
  [[nodiscard]] const Excess& excess() const { return is_near_limit() ? over_limit : over_level; }
};

/// The values of two parameters that are within their limits, and where the profile is below a
/// level.
///
/// Its coordinates have the best fit as their origin, and make an elliptic region the unit circle.
/// All members throw ModelError if they meet a lower minimum, or too many fits fail.
class Region {
 public:
  /// A place is on the edge if its excess is within this. A last Newton step squares that error.
  static constexpr double kTolerance = 1e-5;

  /// `positions` are among the free parameters. Throws ModelError if the region is plainly open.
  Region(const ProfileCentre& centre, std::array<std::size_t, 2> positions, double level,
         const PlaneScale& scale);

  /// The fit starts from `neighbour` and, unless that is inside, from each added minimum.
  RegionSample sample(Vector2 place, const ProfilePoint& neighbour);
  /// Adds a minimum of the other parameters that a neighbour's fit has missed near `place`.
  void add_minimum(ProfilePoint point, Vector2 place);
  /// Walks from `inside` to the edge, with a first step of `step`.
  RegionSample leave(RegionSample inside, Vector2 step);

  [[nodiscard]] const ProfilePoint& origin() const { return profile_.origin(); }
  /// A direction in which the region extends far. It is along no axis, so no limit runs along it.
  [[nodiscard]] Vector2 open_direction() const { return open_direction_; }
  /// The gradient of parameter 0 or 1 in the region's coordinates.
  [[nodiscard]] Vector2 axis(std::size_t which) const { return axes_.at(which); }
  /// The distance between neighbouring doubles of the parameters.
  [[nodiscard]] double granularity() const;
  /// The values of both parameters at `place`. With `at_limit`, one that is within the tolerance of
  /// a limit is put on it.
  [[nodiscard]] std::array<double, 2> parameters(Vector2 place, bool at_limit = false) const;

  /// Throws ModelError if `place`, which is in the region, is so far out that nothing bounds it.
  void refuse_if_open(Vector2 place) const;
  /// Throws ModelError, with `problem` and the values of the parameters at `place`.
  [[noreturn]] void fail(std::string_view problem, Vector2 place) const;

 private:
  [[nodiscard]] Excess over_limit(Vector2 place) const;
  [[nodiscard]] Excess over_level(Vector2 place, const ProfilePoint& point) const;

  Profile profile_;
  double level_;
  PlaneScale scale_;
  std::array<std::string, 2> names_;
  std::array<double, 2> centre_{};
  std::array<Range, 2> limits_;
  std::array<Vector2, 2> axes_;
  Vector2 open_direction_;
  std::vector<ProfilePoint> minima_;
  int failed_fits_ = 0;
};

}  // namespace stitch::fit
