#include "fit/src/inference/profiles/profile.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit {
namespace {

constexpr int kMaxFits = 200;
// The relative error of the square root of the rise at which a search ends. It then takes one more
// Newton step without evaluating it, which squares that error.
constexpr double kLevelTolerance = 1e-5;
constexpr double kNarrowestBracket = 1e-8;
// A crossing that is nearer than this multiple of the first guess is taken to be at the centre.
// That happens where the best fit lies at the end of the domain.
constexpr double kNearestCrossing = 1e-18;
constexpr double kLargestGrowth = 4;
// A profile that is still below the level at this multiple of the first guess never reaches it.
constexpr double kHorizon = 1e7;
// A point that is below the centre by this fraction of the level shows a lower minimum.
constexpr double kLowerMinimum = 0.01;

/// What a search along a ray knows of the crossing.
struct Bracket {
  double inside = 0;
  double outside = HUGE_VAL;
  /// The nearest failed fit. It may succeed from a closer start, so it is tried again.
  double failed = HUGE_VAL;

  [[nodiscard]] bool holds(double distance) const {
    return distance > inside &&
           distance < (std::isinf(outside) ? kLargestGrowth * inside : outside);
  }
  /// The next place without the help of gradients, short of `bound`.
  [[nodiscard]] double divide(double bound) const {
    if (std::isinf(bound)) return kLargestGrowth * inside;
    return inside == 0 ? bound / kLargestGrowth : (inside + bound) / 2;
  }
  [[nodiscard]] bool is_closed(double bound, double guess) const {
    return bound - inside < kNarrowestBracket * bound || bound < kNearestCrossing * guess;
  }
};

}  // namespace

Profile::Profile(const ProfileCentre& centre, std::vector<std::size_t> held)
    : fitter_(centre.fitter),
      centre_(centre),
      held_(std::move(held)),
      origin_{.values = centre.values, .converged = true} {
  for (const std::size_t i : held_) {
    if (const auto position = fitter_.position_of(i)) positions_.push_back(*position);
  }
  add_derivatives(centre.point, origin_);
}

void Profile::add_derivatives(const numeric::Iterate& point, ProfilePoint& result) const {
  const std::vector<std::size_t>& free = fitter_.free();
  result.gradient.assign(held_.size(), 0);
  result.tangents.assign(held_.size(), std::vector<double>(result.values.size()));
  if (!result.converged) return;

  // Parameters with breaks have no useful second derivatives, so they stay where they are.
  numeric::Box box = centre_.limits;
  for (const numeric::Break& one : centre_.breaks) box.hold(one.parameter, point.x[one.parameter]);
  const auto tangents = profile_tangents(point, box, positions_);
  for (std::size_t h = 0; h < positions_.size(); ++h) {
    const double derivative = point.gradient[positions_[h]];
    result.gradient[h] = std::isnan(derivative) ? 0 : derivative;
    for (std::size_t k = 0; k < free.size(); ++k) result.tangents[h][free[k]] = tangents[h][k];
  }
}

std::vector<double> Profile::predict(std::span<const double> place,
                                     const ProfilePoint& neighbour) const {
  std::vector<double> start = neighbour.values;
  for (std::size_t k = 0; k < fitter_.free().size(); ++k) {
    const std::size_t i = fitter_.free()[k];
    for (std::size_t h = 0; h < held_.size(); ++h) {
      start[i] += neighbour.tangents[h][i] * (place[h] - neighbour.values[held_[h]]);
    }
    // The loss is often degenerate on a limit, so the prediction stays short of one.
    const double within = centre_.limits.clamp(k, start[i]);
    if (within != start[i]) start[i] = (neighbour.values[i] + within) / 2;
  }
  return start;
}

// Whether the last fit has ended outside the model's domain, though its loss is finite.
bool Profile::is_negative() const {
  if (fitter_.solution().stop == numeric::Stop::kInvalid) return true;
  return centre_.is_on_boundary && fitter_.negative_part(fitter_.point().x).has_value();
}

ProfilePoint Profile::at(std::span<const double> place, const ProfilePoint& neighbour) {
  ProfilePoint result;
  std::vector<double> predicted = predict(place, neighbour);
  std::vector<double> unmoved = neighbour.values;
  for (std::vector<double>* start : {&predicted, &unmoved}) {
    for (std::size_t h = 0; h < held_.size(); ++h) (*start)[held_[h]] = place[h];
    if (start == &unmoved && unmoved == predicted) break;
    const Minimum& minimum = fitter_.minimize(*start, held_, centre_.is_on_boundary);
    result.values = minimum.values;
    result.rise = std::isfinite(minimum.nll) ? minimum.nll - centre_.point.value : HUGE_VAL;
    result.converged = minimum.converged();
    if (is_negative()) {
      result.rise = HUGE_VAL;
      result.converged = false;
    }
    if (result.converged) break;
  }
  add_derivatives(fitter_.point(), result);
  return result;
}

std::vector<double> Profile::along(std::span<const double> direction, double distance) const {
  std::vector<double> place(held_.size());
  for (std::size_t h = 0; h < held_.size(); ++h) {
    const double move = direction[h] == 0 ? 0 : distance * direction[h];
    place[h] = centre_.limits.clamp(positions_[h], centre_.values[held_[h]] + move);
  }
  return place;
}

double Profile::distance_to_limit(std::span<const double> direction) const {
  double distance = HUGE_VAL;
  for (std::size_t h = 0; h < held_.size(); ++h) {
    if (direction[h] == 0) continue;
    const std::size_t k = positions_[h];
    const double limit = direction[h] > 0 ? centre_.limits.upper[k] : centre_.limits.lower[k];
    distance = std::min(distance, (limit - centre_.values[held_[h]]) / direction[h]);
  }
  // A little more, so that after rounding `along` still gives the limit itself.
  return distance * (1 + 1e-14);
}

void Profile::refuse_lower_minimum(const ProfilePoint& point, double level) const {
  // A loss with breaks has a shallow dip at each event, so only one a whole level lower counts.
  if (point.rise >= -(centre_.breaks.empty() ? kLowerMinimum : 1) * level) return;
  throw ModelError(fmt::format(
      "the fit is not at the lowest minimum: with '{}' at {:.6g} the loss is lower by {:.3g}; fit "
      "again from there",
      fitter_.evaluator().parameters()[held_[0]].name(), point.values[held_[0]], -point.rise));
}

// Newton's method on the square root of the rise, which is linear for a parabola. Gradients mislead
// at kinks and jumps, so a step that has not halved the shortfall is followed by a bisection.
Crossing Profile::cross(std::span<const double> direction, double level, double guess) {
  const double limit = distance_to_limit(direction);
  if (limit == 0) return {0, true};
  Bracket bracket;
  ProfilePoint nearest = origin_;
  double distance = std::min(guess, limit);
  double shortfall_to_beat = HUGE_VAL;
  for (int fit = 0; fit < kMaxFits; ++fit) {
    ProfilePoint point = at(along(direction, distance), nearest);
    refuse_lower_minimum(point, level);
    // A fit that failed below the level still shows that the profile is below it.
    if (!point.converged && point.rise >= level) {
      if (bracket.is_closed(distance, guess))
        return {std::isinf(point.rise) ? bracket.inside : NAN};
      bracket.failed = distance;
      distance = bracket.divide(distance);
      continue;
    }
    const double root = std::sqrt(std::max(point.rise, 0.0));
    const double shortfall = std::sqrt(level) - root;
    const double newton = distance + shortfall * 2 * root / numeric::dot(point.gradient, direction);
    (shortfall > 0 ? bracket.inside : bracket.outside) = distance;
    if (point.converged && std::abs(shortfall) < kLevelTolerance * root) {
      const bool is_close = std::abs(newton - distance) < 100 * kLevelTolerance * distance;
      return {is_close && bracket.holds(newton) ? std::min(newton, limit) : distance};
    }
    if (bracket.inside >= limit ||
        (shortfall > 0 && std::isinf(limit) && distance > kHorizon * guess)) {
      return {limit, true};
    }
    if (bracket.is_closed(bracket.outside, guess)) return {point.converged ? bracket.inside : NAN};
    nearest = std::move(point);
    const bool takes_newton = bracket.holds(newton) && std::abs(shortfall) < shortfall_to_beat;
    shortfall_to_beat = takes_newton ? std::abs(shortfall) / 2 : HUGE_VAL;
    distance = std::min({takes_newton ? newton : bracket.divide(bracket.outside), limit,
                         bracket.failed > bracket.inside ? bracket.failed : HUGE_VAL});
  }
  return {NAN};
}

}  // namespace stitch::fit
