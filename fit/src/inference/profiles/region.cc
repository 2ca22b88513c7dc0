#include "fit/src/inference/profiles/region.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <limits>

namespace stitch::fit {
namespace {

// A region that reaches this many of its widths without a limit is open.
constexpr double kOpenWidths = 1e7;
// Bounds the time, since a failed fit may have used all the evaluations that it is allowed.
constexpr int kMostFailedFits = 2000;
// Each further minimum of the other parameters costs a fit per sample, and restarts the boundary.
constexpr std::size_t kMostMinima = 32;
constexpr double kClearlyInside = 0.01;
constexpr std::string_view kOpen =
    "the region is open, as the profile stays below the level; give the parameters limits, or ask "
    "for less coverage. It goes on past";

}  // namespace

Region::Region(const ProfileCentre& centre, std::array<std::size_t, 2> positions, double level,
               const PlaneScale& scale)
    : profile_(centre, {centre.fitter.free()[positions[0]], centre.fitter.free()[positions[1]]}),
      level_(level),
      scale_(scale) {
  for (std::size_t i = 0; i < 2; ++i) {
    const std::size_t k = positions.at(i);
    names_.at(i) = centre.fitter.evaluator().parameters()[centre.fitter.free()[k]].name();
    centre_.at(i) = centre.point.x[k];
    limits_.at(i) = {centre.limits.lower[k], centre.limits.upper[k]};
  }
  // The error ellipse gives the directions of the axes. Their lengths come from the profile itself,
  // since limits, kinks and flat directions make the ellipse a poor guide.
  const double correlation = centre.correlation(positions[0], positions[1]);
  const double tilt = std::abs(correlation) < 1 ? correlation : 0;
  const double radius = std::sqrt(2 * level * scale.at(1, 0));
  axes_ = {Vector2{radius * centre.width(positions[0]), 0},
           radius * centre.width(positions[1]) * Vector2{tilt, std::sqrt(1 - tilt * tilt)}};
  const auto distance = [&](Vector2 direction) {
    const std::array way = {dot(axes_[0], direction), dot(axes_[1], direction)};
    return profile_.cross(way, level * scale.at(way[0], way[1]), 1).distance;
  };
  const auto reach = [&](Vector2 direction) {
    const double ahead = distance(direction);
    const double behind = distance(-1 * direction);
    if (std::isinf(ahead)) fail(kOpen, kOpenWidths * direction);
    if (std::isinf(behind)) fail(kOpen, -kOpenWidths * direction);
    const double longer = std::fmax(ahead, behind);
    return (longer == ahead ? 1 : -1) * (longer > 0 ? longer : 1);
  };
  const Vector2 reaches = {reach({1, 0}), reach({0, 1})};
  for (Vector2& axis : axes_) axis = {axis.u * std::abs(reaches.u), axis.v * std::abs(reaches.v)};
  open_direction_ = {std::copysign(0.8, reaches.u), std::copysign(0.6, reaches.v)};
}

RegionSample Region::sample(Vector2 place, const ProfilePoint& neighbour) {
  RegionSample result{.place = place, .over_limit = over_limit(place), .over_level = {-1}};
  if (result.over_limit.value > kTolerance) return result;
  result.point = profile_.at(parameters(place), neighbour);
  for (const ProfilePoint& start : minima_) {
    if (over_level(place, result.point).value < -kClearlyInside) break;
    ProfilePoint other = profile_.at(parameters(place), start);
    if (other.converged && other.rise < result.point.rise) result.point = std::move(other);
  }
  profile_.refuse_lower_minimum(result.point, level_ * scale_.at(1, 0));
  result.over_level = over_level(place, result.point);
  if (result.point.converged || std::isinf(result.point.rise)) return result;
  // A fit that failed below the level still shows that the profile is below it.
  result.is_certain = result.over_level.value < 0;
  if (++failed_fits_ > kMostFailedFits) fail("too many fits have failed, the last at", place);
  return result;
}

void Region::add_minimum(ProfilePoint point, Vector2 place) {
  if (minima_.size() == kMostMinima) {
    fail("the fit of the other parameters has too many minima; fix or limit some. The last is at",
         place);
  }
  if (minima_.empty()) minima_.push_back(origin());
  minima_.push_back(std::move(point));
}

RegionSample Region::leave(RegionSample inside, Vector2 step) {
  constexpr int kMostSamples = 1000;
  constexpr double kResolution = 1e-9;
  // Steps grow slowly, so that they seldom jump over a gap into a separate part of the region.
  constexpr double kGrowth = 1.25;
  bool has_outside = false;
  bool is_certain = true;
  for (int count = 0; count < kMostSamples; ++count) {
    RegionSample next = sample(inside.place + step, inside.point);
    if (next.excess().value > 0) {
      has_outside = true;
      is_certain = next.is_certain;
    } else {
      inside = std::move(next);
      refuse_if_open(inside.place);
    }
    if (has_outside && step.length() < kResolution) {
      // The fit outside may have started from too far, and missed the minimum that holds here.
      if (sample(inside.place + 4 * step, inside.point).excess().value > 0) break;
      has_outside = false;
    }
    step = (has_outside ? 0.5 : kGrowth) * step;
  }
  inside.is_certain = is_certain;
  return inside;
}

double Region::granularity() const {
  return std::numeric_limits<double>::epsilon() *
         std::max(std::abs(centre_[0]) / axes_[0].u, std::abs(centre_[1]) / axes_[1].v);
}

std::array<double, 2> Region::parameters(Vector2 place, bool at_limit) const {
  std::array<double, 2> values{};
  for (std::size_t i = 0; i < 2; ++i) {
    const auto [lower, upper] = limits_.at(i);
    const double value = centre_.at(i) + dot(axis(i), place);
    const double margin = at_limit ? kTolerance * axis(i).length() : 0;
    values.at(i) = value - lower <= margin ? lower : upper - value <= margin ? upper : value;
  }
  return values;
}

Excess Region::over_limit(Vector2 place) const {
  Excess nearest{-HUGE_VAL};
  for (std::size_t i = 0; i < 2; ++i) {
    const double length = axis(i).length();
    for (const double side : {-1.0, 1.0}) {
      const double limit = (side < 0 ? limits_.at(i).lower : limits_.at(i).upper) - centre_.at(i);
      const double distance = side * (dot(axis(i), place) - limit) / length;
      if (distance > nearest.value) nearest = {distance, side / length * axis(i)};
    }
  }
  return nearest;
}

Excess Region::over_level(Vector2 place, const ProfilePoint& point) const {
  const double dx = dot(axes_[0], place);
  const double dy = dot(axes_[1], place);
  const double root = std::sqrt(std::max(point.rise, 0.0) / (level_ * scale_.at(dx, dy)));
  if (!point.converged) return {root - 1, {NAN, NAN}};
  const std::array<double, 2> of_scale = scale_.gradient(dx, dy);
  return {root - 1, root / 2 *
                        ((point.gradient[0] / point.rise - of_scale[0]) * axes_[0] +
                         (point.gradient[1] / point.rise - of_scale[1]) * axes_[1])};
}

void Region::refuse_if_open(Vector2 place) const {
  for (std::size_t i = 0; i < 2; ++i) {
    const double distance = dot(axis(i), place) / axis(i).length();
    const double limit = distance < 0 ? limits_.at(i).lower : limits_.at(i).upper;
    if (std::abs(distance) > kOpenWidths && std::isinf(limit)) fail(kOpen, place);
  }
}

void Region::fail(std::string_view problem, Vector2 place) const {
  const std::array<double, 2> values = parameters(place);
  throw ModelError(fmt::format("contour: {} {} = {:.6g}, {} = {:.6g}", problem, names_[0],
                               values[0], names_[1], values[1]));
}

}  // namespace stitch::fit
