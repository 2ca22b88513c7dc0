#include "fit/src/solve/quasi_newton.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/lists.h"
#include "fit/src/solve/inverse.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

// Beyond these, the Hessian is too different, and Newton's method is quicker.
constexpr int kMostQuasiSteps = 25;
constexpr int kMostShortenings = 4;
// Lets a Hessian with a flat direction be factored.
constexpr double kFlatShift = 1e-10;

void add_multiple(double factor, std::span<const double> vector, std::vector<double>& sum) {
  for (std::size_t k = 0; k < sum.size(); ++k) sum[k] += factor * vector[k];
}

}  // namespace

bool QuasiNewton::minimize(Objective& objective, const Box& box, const StopRule& rule,
                           Iterate& point) {
  if (objective.is_exhausted()) return false;
  pairs_.clear();
  point.hessian.clear();
  objective.evaluate_gradient(point);
  for (int step = 0; step < kMostQuasiSteps; ++step) {
    if (!std::isfinite(point.value) || !adapt_to(point, box)) return false;
    const std::vector<double> gradient = scaled_gradient(point);
    const std::vector<double> newton = solved(gradient);
    const double decrease = dot(gradient, newton) / 2;
    if (decrease <= rule.tolerance * rule.unit_at(point.value)) return true;
    if (!std::isfinite(decrease) || !search_line(objective, box, rule, newton, decrease, point)) {
      return false;
    }
  }
  return false;
}

// Returns whether the Hessian of the parameters that can move is positive definite.
bool QuasiNewton::adapt_to(const Iterate& point, const Box& box) {
  std::vector<std::size_t> movable;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (!box.blocks(i, point)) movable.push_back(i);
  }
  if (is_factored_ && movable == movable_) return true;
  movable_ = std::move(movable);
  factors_ =
      transformed(movable_, [&](std::size_t i) { return unit_factor(hessian_.diagonal(i)); });
  pairs_.clear();
  SymmetricMatrix scaled;
  scaled.assign_part(hessian_, movable_, factors_);
  is_factored_ = factor_.factor(scaled, kFlatShift);
  return is_factored_;
}

std::vector<double> QuasiNewton::scaled_gradient(const Iterate& point) const {
  std::vector<double> gradient = factors_;
  for (std::size_t k = 0; k < gradient.size(); ++k) gradient[k] *= point.gradient[movable_[k]];
  return gradient;
}

// The product with the updated inverse, by the two-loop recursion.
std::vector<double> QuasiNewton::solved(std::vector<double> gradient) const {
  std::vector<double> weights(pairs_.size());
  for (std::size_t p = pairs_.size(); p-- > 0;) {
    const auto& [step, change] = pairs_[p];
    weights[p] = dot(step, gradient) / dot(step, change);
    add_multiple(-weights[p], change, gradient);
  }
  factor_.solve(gradient);
  for (std::size_t p = 0; p < pairs_.size(); ++p) {
    const auto& [step, change] = pairs_[p];
    add_multiple(weights[p] - dot(change, gradient) / dot(step, change), step, gradient);
  }
  return gradient;
}

// Moves against `newton`, for which the model promises `decrease`, until the objective is no
// higher.
bool QuasiNewton::search_line(Objective& objective, const Box& box, const StopRule& rule,
                              const std::vector<double>& newton, double decrease, Iterate& point) {
  Iterate trial{.x = point.x};
  double length = 1;
  for (int attempt = 0; attempt <= kMostShortenings && !objective.is_exhausted(); ++attempt) {
    for (std::size_t k = 0; k < movable_.size(); ++k) {
      const std::size_t i = movable_[k];
      trial.x[i] = box.clamp(i, point.x[i] - length * newton[k] * factors_[k]);
    }
    objective.evaluate_gradient(trial);
    const double rise = trial.value - point.value;
    if (!(rise <= rule.rounding_at(point.value))) {
      // To the minimum of the parabola through both values and the first derivative.
      length *= std::fmax(decrease * length / (rise + 2 * decrease * length), 0.1);
      continue;
    }
    Pair pair{factors_, scaled_gradient(trial)};
    add_multiple(-1, scaled_gradient(point), pair.change);
    for (std::size_t k = 0; k < movable_.size(); ++k) {
      pair.step[k] = (trial.x[movable_[k]] - point.x[movable_[k]]) / factors_[k];
    }
    if (dot(pair.step, pair.change) > 0) pairs_.push_back(std::move(pair));
    point = std::move(trial);
    return true;
  }
  return false;
}

}  // namespace stitch::fit::numeric
