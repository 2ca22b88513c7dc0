#include "fit/src/solve/quasi_newton.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/src/model/lists.h"
#include "fit/src/solve/inverse.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

// Beyond these, the Hessian is too different, and a new one is quicker.
constexpr int kMostQuasiSteps = 25;
constexpr int kMostShortenings = 4;
// At unit diagonal. The first lets a Hessian with a flat direction be factored. One that needs more
// than the last is no better a guide than its diagonal.
constexpr std::array kGuideShifts = {1e-10, 0.1};

void add_multiple(double factor, std::span<const double> vector, std::vector<double>& sum) {
  for (std::size_t k = 0; k < sum.size(); ++k) sum[k] += factor * vector[k];
}

}  // namespace

void QuasiNewton::use(const SymmetricMatrix& hessian) {
  hessian_ = &hessian;
  movable_.clear();
  factors_.clear();
  failed_shifts_ = 0;
}

bool QuasiNewton::minimize(Objective& objective, const Box& box, const StopRule& rule,
                           Iterate& point) {
  if (objective.is_exhausted()) return false;
  pairs_.clear();
  point.hessian.clear();
  objective.evaluate_gradient(point);
  // A parameter on a limit stays there until the others have converged, which saves factors.
  move_only([&](std::size_t i) { return point.x[i] > box.lower[i] && point.x[i] < box.upper[i]; });
  const auto is_free = [&](std::size_t i) { return !box.blocks(i, point); };
  for (int step = 0; step < kMostQuasiSteps && std::isfinite(point.value); ++step) {
    const std::vector<double> gradient = scaled_gradient(point);
    const std::vector<double> newton = solved(gradient);
    const double decrease = dot(gradient, newton) / 2;
    // The estimate is rougher than that of Newton's method, which should find nothing left to do.
    if (10 * decrease <= rule.tolerance * rule.unit_at(point.value)) {
      if (!move_only(is_free)) return is_factored();
    } else if (std::isfinite(decrease) &&
               search_line(objective, box, rule, newton, decrease, point)) {
      if (std::ranges::all_of(movable_, is_free)) continue;
      move_only(
          [&](std::size_t i) { return is_free(i) && std::ranges::binary_search(movable_, i); });
    } else {
      break;
    }
  }
  return false;
}

bool QuasiNewton::is_factored() const { return failed_shifts_ < kGuideShifts.size(); }

// Returns whether those are other parameters than before.
bool QuasiNewton::move_only(const std::function<bool(std::size_t)>& can_move) {
  std::vector<std::size_t> movable;
  for (std::size_t i = 0; i < hessian_->size(); ++i) {
    if (can_move(i)) movable.push_back(i);
  }
  if (movable == movable_) return false;
  movable_ = std::move(movable);
  factors_ =
      transformed(movable_, [&](std::size_t i) { return unit_factor(hessian_->diagonal(i)); });
  pairs_.clear();
  if (is_factored()) scaled_.assign_part(*hessian_, movable_, factors_);
  while (is_factored() && !factor_.factor(scaled_, kGuideShifts.at(failed_shifts_))) {
    ++failed_shifts_;
  }
  return true;
}

std::vector<double> QuasiNewton::scaled_gradient(const Iterate& point) const {
  std::vector<double> gradient = factors_;
  for (std::size_t k = 0; k < gradient.size(); ++k) gradient[k] *= point.gradient[movable_[k]];
  return gradient;
}

// The product with the updated inverse, by the two-loop recursion.
std::vector<double> QuasiNewton::solved(std::vector<double> gradient) const {
  if (gradient.empty()) return gradient;
  std::vector<double> weights(pairs_.size());
  for (std::size_t p = pairs_.size(); p-- > 0;) {
    const auto& [step, change] = pairs_[p];
    weights[p] = dot(step, gradient) / dot(step, change);
    add_multiple(-weights[p], change, gradient);
  }
  if (is_factored()) {
    factor_.solve(gradient);
  } else if (!pairs_.empty()) {
    const auto& [step, change] = pairs_.back();
    const double scale = dot(step, change) / dot(change, change);
    for (double& element : gradient) element *= scale;
  }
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
    point.x = std::move(trial.x);
    point.value = trial.value;
    point.gradient = std::move(trial.gradient);
    return true;
  }
  return false;
}

}  // namespace stitch::fit::numeric
