#include "fit/src/inference/profiles/rough_errors.h"

#include <algorithm>
#include <cmath>

#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit {
namespace {

// The likelihood of a step's place is like exp(-|x|), whose standard deviation is that which a
// parabola has if both agree at three standard errors.
constexpr double kSigmasAtJump = 3;
// A ragged profile does not define its width any better.
constexpr double kAccuracy = 0.01;
constexpr int kMostFits = 60;

/// The profile of the loss in one parameter that has a break.
class RoughProfile {
 public:
  /// `held` ends with that parameter.
  RoughProfile(Fitter& fitter, const numeric::Solution& centre, std::span<const double> values,
               std::span<const std::size_t> held)
      : fitter_(fitter), values_(values), held_(held), lowest_(centre.point.value) {}

  /// The values of all parameters where the profile has risen by `level`, or at `limit` if it does
  /// not before. Empty if a fit fails. `step` is a guess of the way there.
  std::vector<double> end(double step, double limit, double level) {
    const std::size_t i = held_.back();
    const double room = (limit - values_[i]) / step;
    std::vector<double> inside(values_.begin(), values_.end());
    double below = 0;
    double above = HUGE_VAL;
    double distance = std::min(1.0, room);
    for (int fit = 0; fit < kMostFits; ++fit) {
      std::vector<double> start = inside;
      start[i] = values_[i] + distance * step;
      const Minimum& minimum = fitter_.descend(start, held_);
      const double rise = std::isfinite(minimum.nll) ? minimum.nll - lowest_ : HUGE_VAL;
      if (!minimum.converged() && std::isfinite(rise) && rise > level) return {};
      if (rise <= level) inside = minimum.values;
      (rise <= level ? below : above) = distance;
      const double ratio = std::sqrt(level / std::max(rise, level / 16));
      if (std::abs(ratio - 1) < kAccuracy) return minimum.values;
      if (below >= room || above - below < kAccuracy * std::min(above, kAccuracy + below))
        return inside;
      // As for a parabola while that shortens the bracket well; a jump needs bisection.
      distance = std::min(distance * std::max(ratio, 0.25), room);
      const bool is_closed = below > 0 && std::isfinite(above);
      if (is_closed && (fit % 2 == 1 || distance <= below || distance >= above)) {
        distance = (below + above) / 2;
      }
    }
    return {};
  }

 private:
  Fitter& fitter_;
  std::span<const double> values_;
  std::span<const std::size_t> held_;
  double lowest_;
};

// How the free parameters change across the interval of the one at `position`.
std::vector<double> chord_of(Fitter& fitter, const numeric::Solution& centre,
                             const numeric::Box& box, std::span<const double> values,
                             std::span<const std::size_t> held, double level) {
  const std::size_t position = *fitter.objective().position_of(held.back());
  const double step = standard_step(centre.point, box, fitter.stop_rule(), position);
  RoughProfile profile(fitter, centre, values, held);
  const std::vector<double> lower = profile.end(-step, box.lower[position], level);
  const std::vector<double> upper = profile.end(step, box.upper[position], level);
  if (lower.empty() || upper.empty() || lower[held.back()] == upper[held.back()]) return {};
  std::vector<double> chord;
  chord.reserve(fitter.free().size());
  for (const std::size_t i : fitter.free()) chord.push_back(upper[i] - lower[i]);
  return chord;
}

}  // namespace

std::vector<RoughError> rough_errors(Fitter& original, ErrorMethod errors) {
  const numeric::Solution& centre = original.solution();
  if (centre.breaks.empty()) return {};
  Fitter fitter = original;
  fitter.set_tolerance(kAccuracy / 10);
  LossObjective& objective = original.objective();
  const std::span<const double> expanded = objective.expand(centre.point.x);
  const std::vector<double> values(expanded.begin(), expanded.end());
  const std::size_t size = centre.point.size();
  double unit = errors == ErrorMethod::kScatter ? objective.scatter(centre.point.x) : 1;
  std::vector<double> middle;
  if (errors == ErrorMethod::kSandwich) {
    unit = fitter.evaluator().variance_scale();
    middle = objective.sandwich(centre.point.x);
  }

  // One that stands on a lone kink stays there while others move a little, so it is always held.
  std::vector<std::size_t> lone;
  for (const numeric::Break& one : centre.breaks) {
    const std::size_t i = fitter.free()[one.parameter];
    if (fitter.evaluator().traits()[i].role == numeric::Role::kNuisance) lone.push_back(i);
  }
  std::vector<std::size_t> held = lone;
  std::vector<RoughError> found;
  for (const auto& [k, is_jump] : centre.breaks) {
    const std::size_t i = fitter.free()[k];
    std::erase(held, i);
    held.push_back(i);
    if (original.curvature().is_at_limit[k]) continue;
    RoughError& error = found.emplace_back(RoughError{.position = k, .scale = unit});
    if (!(unit > 0)) continue;
    for (const double sigmas : {1.0, kSigmasAtJump}) {
      std::vector<double> move =
          chord_of(fitter, centre, original.box(), values, held, unit * sigmas * sigmas / 2);
      for (double& element : move) element /= 2 * sigmas;
      if (error.move.empty() || (!move.empty() && move[k] > error.move[k]))
        error.move = std::move(move);
      if (!is_jump) break;
    }
    // At a jump the events' gradients say nothing of the variance.
    if (middle.empty() || error.move.empty() || is_jump) continue;
    std::vector<double> product(size);
    numeric::multiply(middle, error.move, product);
    const double ratio = numeric::dot(error.move, product) / (unit * unit);
    if (!std::isnormal(ratio) || ratio < 0) continue;
    error.scale *= ratio;
    for (double& element : error.move) element *= std::sqrt(ratio);
  }
  objective.refine(centre.point.x);
  return found;
}

}  // namespace stitch::fit
