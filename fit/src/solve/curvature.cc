#include "fit/src/solve/curvature.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/lists.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

// These apply to the Hessian scaled to a unit diagonal, whose rounding is about 1e-15.
constexpr double kFlat = 1e-12;
constexpr double kNegativeCurvature = -1e-6;
constexpr double kNegligibleFraction = 1e-6;
// Lets a Hessian with a flat direction be factored.
constexpr double kPadding = 1e-10;
// In errors. A minimum that lies exactly on a limit may be approached from inside.
constexpr double kTouchingDistance = 1e-6;

bool touches_limit(const Iterate& point, const Box& box, const StopRule& rule, std::size_t i) {
  const double distance = std::min(point.x[i] - box.lower[i], box.upper[i] - point.x[i]);
  const double scale = std::sqrt(std::abs(point.hessian.diagonal(i)) / rule.unit_at(point.value));
  const double span = box.magnitude(i, point.x[i]);
  return distance <= 0 || std::max(distance * scale, distance / span) < kTouchingDistance;
}

// A parameter that cancels out, such as a factor on a normalised shape, has a curvature made of
// rounding alone. Scaling hides that, so a tiny curvature is checked against the objective itself.
bool has_no_effect(Objective& objective, const Iterate& point, const Box& box, const StopRule& rule,
                   std::size_t i) {
  const double curvature = std::abs(point.hessian.diagonal(i));
  const double span = std::max(std::abs(point.x[i]), 1.0);
  const double noise = 100 * rule.rounding_at(point.value);
  if (curvature == 0 || curvature * span * span > noise) return false;

  const double error = std::sqrt(rule.unit_at(point.value) / curvature);
  std::vector<double> x = point.x;
  for (const double side : {error, -error}) {
    x[i] = box.clamp(i, point.x[i] + side);
    const double change = std::abs(objective.value(x) - point.value);
    if (std::isfinite(change) && change > noise) return false;
  }
  return true;
}

/// The Hessian of some parameters, scaled to a unit diagonal.
class ScaledHessian {
 public:
  ScaledHessian(const Iterate& point, std::vector<std::size_t> indices)
      : all_(point.size()), size_(indices.size()), indices_(std::move(indices)) {
    factors_ = transformed(indices_, [&](std::size_t i) {
      const double curvature = std::abs(point.hessian.diagonal(i));
      return curvature > 0 ? 1 / std::sqrt(curvature) : 1;
    });
    matrix_.assign_part(point.hessian, indices_, factors_);
  }

  void describe(Curvature& curvature) {
    if (!invert_all()) classify(invert_independent(), curvature);
    curvature.inverse.assign(all_ * all_, 0);
    for (std::size_t k = 0; k < size_; ++k) {
      for (std::size_t l = 0; l < size_; ++l) {
        curvature.inverse[indices_[k] * all_ + indices_[l]] =
            inverse_[k * size_ + l] * (factors_[k] * factors_[l]);
      }
    }
  }

 private:
  bool invert_all() {
    if (!factor_.factor(matrix_)) return false;
    inverse_ = factor_.inverse();
    for (std::size_t k = 0; k < size_; ++k) {
      if (!(inverse_[k * size_ + k] * kFlat < 1)) return false;
    }
    return true;
  }

  // Returns the rows that were left out.
  std::vector<std::size_t> invert_independent() {
    std::vector<std::size_t> rows = matrix_.independent_rows(kFlat);
    SymmetricMatrix independent;
    independent.assign_part(matrix_, rows);
    if (!factor_.factor(independent)) rows.clear();
    const std::vector<double> part = rows.empty() ? std::vector<double>() : factor_.inverse();
    inverse_.assign(size_ * size_, 0);
    for (std::size_t k = 0; k < rows.size(); ++k) {
      for (std::size_t l = 0; l < rows.size(); ++l) {
        inverse_[rows[k] * size_ + rows[l]] = part[k * rows.size() + l];
      }
    }
    std::vector<std::size_t> dependent;
    for (std::size_t k = 0; k < size_; ++k) {
      if (!std::ranges::binary_search(rows, k)) dependent.push_back(k);
    }
    return dependent;
  }

  // The direction in which row `k` moves by 1, and the independent rows keep their gradients at 0.
  [[nodiscard]] std::vector<double> null_direction_of(std::size_t k) const {
    std::vector<double> row(size_);
    std::vector<double> direction(size_);
    matrix_.row(k, row);
    multiply(inverse_, row, direction);
    for (double& element : direction) element = -element;
    direction[k] = 1;
    return direction;
  }

  // Within the span of these directions the Hessian is either zero, so that they are flat, or has a
  // negative eigenvalue, so that the point is a saddle.
  void classify(const std::vector<std::size_t>& dependent, Curvature& curvature) const {
    std::vector<double> product(size_);
    double lowest = kNegativeCurvature;
    for (const std::size_t k : dependent) {
      const std::vector<double> candidate = null_direction_of(k);
      matrix_.multiply(candidate, product);
      if (product[k] >= kNegativeCurvature)
        curvature.flat_directions.push_back(unscaled(candidate));
      for (const std::size_t l : dependent) {
        const double second_derivative = l == k ? product[k] : -std::abs(product[l]);
        if (second_derivative >= lowest) continue;
        lowest = second_derivative;
        std::vector<double> direction = candidate;
        if (l != k) {
          const std::vector<double> other = null_direction_of(l);
          const double sign = std::copysign(1.0, product[l]);
          for (std::size_t i = 0; i < size_; ++i) direction[i] -= sign * other[i];
        }
        curvature.saddle_direction = unscaled(direction);
      }
    }
  }

  [[nodiscard]] std::vector<double> unscaled(std::span<const double> direction) const {
    const double length = norm(direction);
    std::vector<double> result(all_);
    double largest = 0;
    for (std::size_t k = 0; k < size_; ++k) {
      if (std::abs(direction[k]) < kNegligibleFraction * length) continue;
      const double element = result[indices_[k]] = direction[k] * factors_[k];
      if (std::abs(element) > std::abs(largest) * (1 + kNegligibleFraction)) largest = element;
    }
    for (double& element : result) element = element == 0 ? 0 : element / largest;
    return result;
  }

  std::size_t all_;
  std::size_t size_;
  std::vector<std::size_t> indices_;
  std::vector<double> factors_;
  SymmetricMatrix matrix_;
  std::vector<double> inverse_;
  Cholesky factor_;
};

}  // namespace

Curvature analyse_curvature(Objective& objective, const Iterate& point, const Box& box,
                            const StopRule& rule) {
  Curvature curvature;
  curvature.is_at_limit.resize(point.size());
  std::vector<std::size_t> interior;
  interior.reserve(point.size());
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (touches_limit(point, box, rule, i)) {
      curvature.is_at_limit[i] = true;
    } else if (has_no_effect(objective, point, box, rule, i)) {
      curvature.flat_directions.emplace_back(point.size())[i] = 1;
    } else {
      interior.push_back(i);
    }
  }
  ScaledHessian(point, std::move(interior)).describe(curvature);
  return curvature;
}

std::vector<std::vector<double>> profile_tangents(const Iterate& point, const Box& box,
                                                  std::span<const std::size_t> held) {
  std::vector<std::size_t> others;
  std::vector<double> factors;
  for (std::size_t i = 0; i < point.hessian.size(); ++i) {
    const double curvature = point.hessian.diagonal(i);
    if (std::ranges::count(held, i) > 0 || box.blocks(i, point) || !(curvature > 0)) continue;
    others.push_back(i);
    factors.push_back(1 / std::sqrt(curvature));
  }
  SymmetricMatrix matrix;
  matrix.assign_part(point.hessian, others, factors);
  Cholesky factor;
  if (!factor.factor(matrix, kPadding)) others.clear();

  std::vector<std::vector<double>> tangents;
  std::vector<double> row(point.size());
  std::vector<double> column(others.size());
  for (const std::size_t h : held) {
    std::vector<double>& tangent = tangents.emplace_back(point.size());
    tangent[h] = 1;
    if (others.empty()) continue;
    point.hessian.row(h, row);
    for (std::size_t k = 0; k < others.size(); ++k) column[k] = row[others[k]] * factors[k];
    factor.solve(column);
    for (std::size_t k = 0; k < others.size(); ++k) {
      if (std::isfinite(column[k])) tangent[others[k]] = -column[k] * factors[k];
    }
  }
  return tangents;
}

}  // namespace stitch::fit::numeric
