#include "fit/src/minimize/kinks.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit::numeric {
namespace {

// Both are scaled by a parameter's error. A smooth slope changes by about the step.
constexpr double kProbeStep = 1e-7;
constexpr double kSmallestJump = 1e-3;

std::vector<std::size_t> find_kinks(Objective& objective, const Box& box, const Point& point) {
  Point below{.x = point.x};
  Point above{.x = point.x};
  std::vector<double> scales(point.size());
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (box.blocks(i, point)) continue;
    // Exactly on a kink, slope and curvature may both be 0.
    scales[i] = std::max({std::sqrt(std::abs(point.curvature(i, i))), std::abs(point.gradient[i]),
                          1 / std::max(std::abs(point.x[i]), 1.0)});
    const double step = std::max(kProbeStep / scales[i], 1e-14 * std::abs(point.x[i]));
    below.x[i] = box.clamp(i, point.x[i] - step);
    above.x[i] = box.clamp(i, point.x[i] + step);
  }
  below.evaluate(objective);
  above.evaluate(objective);
  // A jump of the value itself is no kink.
  if (!(std::abs(above.value - below.value) < kSmallestJump)) return {};
  std::vector<std::size_t> kinks;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (below.x[i] < above.x[i] && below.gradient[i] <= 0 && above.gradient[i] >= 0 &&
        above.gradient[i] - below.gradient[i] > kSmallestJump * scales[i]) {
      kinks.push_back(i);
    }
  }
  return kinks;
}

}  // namespace

Outcome continue_along_kinks(Outcome outcome, Newton& newton, Objective& objective, const Box& box,
                             StopRule rule, Point& point) {
  const int allowed = rule.max_evaluations;
  std::vector<std::size_t> held;
  while (outcome.stop == Stop::kStalled || (outcome.stop == Stop::kConverged && !held.empty())) {
    std::vector<std::size_t> kinks = find_kinks(objective, box, point);
    outcome.evaluations += 2;
    if (kinks == held) {
      if (outcome.stop == Stop::kConverged) outcome.kinks = std::move(held);
      break;
    }
    if (outcome.evaluations >= allowed) {
      outcome.stop = Stop::kOutOfEvaluations;
      break;
    }
    held = std::move(kinks);
    Box narrowed = box;
    for (const std::size_t i : held) narrowed.hold(i, point.x[i]);
    rule.max_evaluations = allowed - outcome.evaluations;
    const Outcome next = newton.minimize(objective, narrowed, rule, point);
    outcome.stop = next.stop;
    outcome.distance = next.distance;
    outcome.evaluations += next.evaluations;
  }
  return outcome;
}

}  // namespace stitch::fit::numeric
