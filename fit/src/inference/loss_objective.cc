#include "fit/src/inference/loss_objective.h"

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/split_loss.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit {

LossObjective::LossObjective(Evaluator& evaluator)
    : evaluator_(evaluator), values_(evaluator.current_values()), gradient_(values_.size()) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (!evaluator.parameters()[i].is_fixed()) free_.push_back(i);
  }
}

std::optional<std::size_t> LossObjective::position_of(std::size_t parameter) const {
  const auto found = std::ranges::lower_bound(free_, parameter);
  if (found == free_.end() || *found != parameter) return std::nullopt;
  return found - free_.begin();
}

std::span<const double> LossObjective::expand(std::span<const double> x) {
  for (std::size_t k = 0; k < free_.size(); ++k) values_[free_[k]] = x[k];
  return values_;
}

std::vector<numeric::Alternative> LossObjective::alternatives(std::span<const double> x) {
  std::vector<numeric::Alternative> found;
  for (const auto& [parameter, value] : evaluator_.second_minima(expand(x))) {
    if (const std::optional<std::size_t> k = position_of(parameter)) found.push_back({*k, value});
  }
  return found;
}

const std::optional<NegativePart>& LossObjective::negative_part(std::span<const double> x) {
  if (!checked_ || !std::ranges::equal(*checked_, x)) {
    negative_part_ = evaluator_.negative_part(expand(x));
    checked_.emplace(x.begin(), x.end());
  }
  return negative_part_;
}

void LossObjective::take_free_gradient(numeric::Point& point) const {
  for (std::size_t k = 0; k < free_.size(); ++k) point.gradient[k] = gradient_[free_[k]];
}

void LossObjective::compute_gradient(numeric::Point& point) {
  point.value =
      free_.empty() ? compute_value(point.x) : evaluator_.gradient(expand(point.x), gradient_);
  take_free_gradient(point);
}

void LossObjective::compute_hessian(numeric::Point& point, numeric::Curvatures curvatures) {
  const std::span<double> matrix = point.hessian.dense(free_.size());
  if (free_.empty()) {
    point.value = compute_value(point.x);
  } else if (curvatures == numeric::Curvatures::kGaussNewton) {
    point.value = summed_over_ranks(evaluator_.ranks(), expand(point.x), point.gradient, matrix,
                                    [&] { return own_gauss_newton(point.gradient, matrix); });
  } else if (free_.size() == values_.size()) {
    point.value = evaluator_.hessian(point.x, point.gradient, matrix);
  } else {
    point.value = evaluator_.hessian(expand(point.x), gradient_, hessian_.dense(values_.size()));
    take_free_gradient(point);
    point.hessian.assign_part(hessian_, free_);
  }
}

double LossObjective::own_gauss_newton(std::span<double> gradient, std::span<double> matrix) {
  evaluator_.jacobian(values_, residuals_, jacobian_);
  std::ranges::fill(gradient, 0.0);
  if (residuals_.empty()) {
    std::ranges::fill(matrix, 0.0);
    return 0;
  }
  // Drops the columns of fixed parameters in place.
  auto out = jacobian_.begin();
  for (std::size_t row = 0; row < residuals_.size(); ++row) {
    for (std::size_t k = 0; k < free_.size(); ++k) {
      const double slope = jacobian_[row * values_.size() + free_[k]];
      gradient[k] += slope * residuals_[row];
      *out++ = slope;
    }
  }
  numeric::gram({jacobian_.begin(), out}, free_.size(), matrix);
  return numeric::dot(residuals_, residuals_) / 2;
}

double LossObjective::scatter(std::span<const double> x) {
  double rows = 0;
  const double squares = summed_over_ranks(evaluator_.ranks(), expand(x), {&rows, 1}, {}, [&] {
    evaluator_.residuals(values_, residuals_);
    rows = static_cast<double>(residuals_.size());
    return numeric::dot(residuals_, residuals_);
  });
  const double freedom = rows - static_cast<double>(free_.size());
  return freedom > 0 ? squares / freedom : NAN;
}

std::vector<double> LossObjective::sandwich(std::span<const double> x) {
  const std::vector<double> all = evaluator_.sandwich(expand(x));
  std::vector<double> result;
  result.reserve(free_.size() * free_.size());
  for (const std::size_t i : free_) {
    for (const std::size_t j : free_) result.push_back(all[i * values_.size() + j]);
  }
  return result;
}

}  // namespace stitch::fit
