
#include <algorithm>
#include <cmath>

#include "fit/src/inference/profiles/centre.h"
#include "fit/src/model/lists.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit {
namespace {

// The likelihood of a step's place is like exp(-|x|). A parabola that agrees with it at three
// standard errors has the same standard deviation.
constexpr double kSigmasAtJump = 3;
// A profile with a break at each event defines its own width only to about this fraction.
constexpr double kAccuracy = 0.01;
constexpr int kMostFitsPerEnd = 60;

// The values of all parameters where the profile in the last of `held` has risen by `level`, or at
// `limit` if it does not before. Empty if a fit fails. `step` is a guess of the way there.
// Unlike `Profile::cross`, it uses no derivatives and no restarts, and stops at kAccuracy. Among
// breaks derivatives mislead, and each fit is a direct search of hundreds of evaluations.
std::vector<double> interval_end(Fitter& fitter, const ProfileCentre& centre,
                                 std::span<const std::size_t> held, double step, double limit,
                                 double level) {
  const std::size_t i = held.back();
  const std::vector<double>& values = centre.values;
  const double room = (limit - values[i]) / step;
  std::vector<double> inside(values.begin(), values.end());
  double below = 0;
  double above = HUGE_VAL;
  double distance = std::min(1.0, room);
  for (int fit = 0; fit < kMostFitsPerEnd; ++fit) {
    std::vector<double> start = inside;
    start[i] = values[i] + distance * step;
    const Minimum& minimum = fitter.descend(start, held);
    const double rise = std::isfinite(minimum.nll) ? minimum.nll - centre.point.value : HUGE_VAL;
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

// How the free parameters change across the interval of the last of `held`.
std::vector<double> chord_of(Fitter& fitter, const ProfileCentre& centre,
                             std::span<const std::size_t> held, double level) {
  const std::size_t k = *fitter.position_of(held.back());
  const double step = standard_step(centre.point, centre.limits, fitter.stop_rule(), k);
  const auto lower = interval_end(fitter, centre, held, -step, centre.limits.lower[k], level);
  const auto upper = interval_end(fitter, centre, held, step, centre.limits.upper[k], level);
  if (lower.empty() || upper.empty() || lower[held.back()] == upper[held.back()]) return {};
  return transformed(fitter.free(), [&](std::size_t i) { return upper[i] - lower[i]; });
}

}  // namespace

std::vector<BreakError> break_errors(Fitter& original, ErrorMethod errors) {
  if (original.solution().breaks.empty()) return {};
  const ProfileCentre centre(original);
  Fitter fitter = original;
  fitter.set_tolerance(kAccuracy / 10);
  const std::size_t size = centre.point.size();
  double unit = errors == ErrorMethod::kScatter ? original.scatter(centre.point.x) : 1;
  numeric::SymmetricMatrix middle;
  if (errors == ErrorMethod::kSandwich) {
    unit = variance_scale_of(fitter.evaluator().data());
    middle = original.sandwich(centre.point.x);
  }

  // A nuisance parameter stays on its single kink while others move a little, so it is always held.
  std::vector<std::size_t> held;
  for (const numeric::Break& one : centre.breaks) {
    const std::size_t i = fitter.free()[one.parameter];
    if (fitter.evaluator().stitched().traits()[i].role == numeric::Role::kNuisance)
      held.push_back(i);
  }
  std::vector<BreakError> found;
  for (const auto& [k, is_jump] : centre.breaks) {
    const std::size_t i = fitter.free()[k];
    std::erase(held, i);
    held.push_back(i);
    if (original.curvature().is_at_limit[k]) continue;
    BreakError& error = found.emplace_back(BreakError{.position = k, .scale = unit});
    if (!(unit > 0)) continue;
    for (const double sigmas : {1.0, kSigmasAtJump}) {
      std::vector<double> move = chord_of(fitter, centre, held, unit * sigmas * sigmas / 2);
      for (double& element : move) element /= 2 * sigmas;
      if (error.move.empty() || (!move.empty() && move[k] > error.move[k]))
        error.move = std::move(move);
      if (!is_jump) break;
    }
    // At a jump the events' gradients say nothing of the variance.
    if (middle.empty() || error.move.empty() || is_jump) continue;
    std::vector<double> product(size);
    middle.multiply(error.move, product);
    const double ratio = numeric::dot(error.move, product) / (unit * unit);
    if (!std::isnormal(ratio) || ratio < 0) continue;
    error.scale *= ratio;
    for (double& element : error.move) element *= std::sqrt(ratio);
  }
  original.refine(centre.point.x);
  return found;
}

}  // namespace stitch::fit
