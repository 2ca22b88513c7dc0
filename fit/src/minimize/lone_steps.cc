#include "fit/src/minimize/lone_steps.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit::numeric {
namespace {

// A Newton step of this share of a modest one is twenty doublings short of it.
constexpr double kPoleShare = 1e-6;

LoneStep newton_step(std::size_t i, const Point& point, const Box& box, double least_fall) {
  const double slope = std::abs(point.gradient[i]);
  const bool rises = point.gradient[i] < 0;
  return {.parameter = i,
          .direction = rises ? 1.0 : -1.0,
          .length = slope / std::abs(point.curvature(i, i)),
          .shortest = least_fall / slope,
          .room = rises ? box.upper[i] - point.x[i] : point.x[i] - box.lower[i]};
}

bool can_descend(std::size_t i, const Point& point, const Box& box) {
  return !box.blocks(i, point) && point.gradient[i] != 0;
}

}  // namespace

double modest_step(std::size_t i, double value, const Box& box) {
  return 0.01 * std::min(box.upper[i] - box.lower[i], std::max(std::abs(value), 1.0));
}

std::optional<LoneStep> step_from_pole(const Point& point, const Box& box, double least_fall) {
  std::optional<LoneStep> best;
  double least_share = kPoleShare;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (!can_descend(i, point, box)) continue;
    LoneStep step = newton_step(i, point, box, least_fall);
    const double x = point.x[i];
    const double modest = std::min(modest_step(i, x, box), 0.5 * step.room);
    if (step.length <= 2 * step.shortest || step.length >= least_share * modest) continue;
    // A Newton step is as long as the way back to the pole, which lies at 0 or at a limit. One
    // anywhere else shows only when the step is too short to change the value.
    const double behind = step.direction > 0 ? x - box.lower[i] : box.upper[i] - x;
    if (step.length < 0.5 * std::min(std::abs(x), behind) && x + step.length != x) continue;
    least_share = step.length / modest;
    step.shortest = 4 * step.length;
    step.length = modest;
    best = step;
  }
  return best;
}

std::optional<LoneStep> best_lone_step(const Point& point, const Box& box, double least_fall) {
  std::optional<LoneStep> best;
  double most = least_fall;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (!can_descend(i, point, box)) continue;
    LoneStep step = newton_step(i, point, box, least_fall);
    step.length = std::min({step.length, step.room, std::max(std::abs(point.x[i]), 1.0)});
    const double fall = 0.5 * std::abs(point.gradient[i]) * step.length;
    if (fall > most) {
      most = fall;
      best = step;
    }
  }
  return best;
}

}  // namespace stitch::fit::numeric
