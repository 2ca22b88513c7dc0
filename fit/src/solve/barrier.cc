#include <algorithm>
#include <cmath>

#include "fit/src/solve/descent.h"

namespace stitch::fit::numeric {
namespace {

// From one unit, the barrier shrinks by this factor. A stage misses the minimum in proportion to
// its weight, and so by this share of what it has gained.
constexpr double kBarrierShrinkage = 0.01;
constexpr int kMostBarrierStages = 7;

}  // namespace

// The interior-point method: from the start again, behind a barrier that gets ever weaker.
std::optional<LocalMinimum> Descent::follow_barrier(const Problem& problem, const Box& box) {
  Objective& objective = problem.objective;
  const auto stage = [&](std::vector<double> x, double weight) -> std::optional<LocalMinimum> {
    objective.refine(start_);
    if (objective.is_exhausted() || !objective.set_barrier(start_, weight)) return std::nullopt;
    LocalMinimum found;
    found.point.x = std::move(x);
    descend(problem, box, found);
    objective.set_barrier(start_, 0);
    if (!found.converged() || objective.is_exhausted()) return std::nullopt;
    found.point.value = objective.value(found.point.x);
    return std::isfinite(found.point.value) ? std::optional(std::move(found)) : std::nullopt;
  };

  double weight = 1;
  std::optional<LocalMinimum> inside = stage(start_, weight);
  if (!inside) return std::nullopt;
  const SymmetricMatrix first_hessian = inside->point.hessian;
  const double negligible = problem.rule.negligible_at(inside->point.value);
  std::vector<double> predicted = inside->point.x;
  double gain = HUGE_VAL;
  for (int i = 1; i < kMostBarrierStages && gain > negligible / 10; ++i) {
    weight *= kBarrierShrinkage;
    std::optional<LocalMinimum> next = stage(predicted, weight);
    if (!next && predicted != inside->point.x) next = stage(inside->point.x, weight);
    if (!next) break;
    gain = std::abs(inside->point.value - next->point.value);
    // The minimum moves nearly linearly with the weight, which predicts the next one.
    for (std::size_t k = 0; k < predicted.size(); ++k) {
      const double move = next->point.x[k] - inside->point.x[k];
      predicted[k] = box.clamp(k, next->point.x[k] + kBarrierShrinkage * move);
    }
    inside = std::move(next);
  }
  if (gain * kBarrierShrinkage > negligible || objective.is_exhausted() ||
      !objective.is_valid(inside->point.x)) {
    return std::nullopt;
  }

  // The barrier may only have kept the descent from straying on its way to an ordinary minimum.
  LocalMinimum released = *inside;
  Problem brief = problem;
  brief.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  descend(brief, box, released);
  const bool has_left = released.point.value < inside->point.value - negligible;
  if (released.converged() && !(problem.stays_inside && has_left) &&
      objective.is_valid(released.point.x)) {
    return released;
  }
  inside->point.hessian = first_hessian;
  inside->is_on_boundary = true;
  return inside;
}

}  // namespace stitch::fit::numeric
