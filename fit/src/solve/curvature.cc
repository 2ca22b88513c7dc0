#include "fit/src/solve/curvature.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "fit/src/model/lists.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

// These apply to the Hessian scaled to a unit diagonal, whose rounding is about 1e-15.
constexpr double kNegativeCurvature = -1e-6;
constexpr double kNegligibleFraction = 1e-6;
// Each flat direction takes a vector over all parameters, so a large fit lists only a few.
constexpr std::size_t kLargestWithAllDirections = 4000;
constexpr std::size_t kFewDirections = 20;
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

/// Sorts the rows that an inverse has left out. Within the span of their null directions the
/// Hessian is either zero, so that they are flat, or has a negative eigenvalue, so that the point
/// is a saddle. Directions are in the parameters' own units.
class Classifier {
 public:
  Classifier(const SymmetricMatrix& hessian, Curvature& curvature)
      : hessian_(hessian), curvature_(curvature), product_(hessian.size()) {}

  /// `idle` are the parameters that have no effect.
  void run(std::span<const std::size_t> idle) {
    const std::size_t size = hessian_.size();
    const std::size_t most = size <= kLargestWithAllDirections ? size : kFewDirections;
    std::vector<std::vector<double>>& flat = curvature_.flat_directions;
    for (std::size_t k = 0; k < idle.size(); ++k) {
      if (k < most) flat.emplace_back(size);
      flat.back()[idle[k]] = 1;
    }
    const std::span<const std::size_t> dependent = curvature_.inverse->dependent();
    for (std::size_t k = 0; k < std::min(dependent.size(), most); ++k) {
      examine(k + 1 < most ? dependent.subspan(k, 1) : dependent.subspan(k));
    }
  }

 private:
  [[nodiscard]] double factor(std::size_t i) const { return unit_factor(hessian_.diagonal(i)); }

  // The direction in which these rows move by about one error, and the independent rows keep their
  // gradients at 0. The moves are irregular, so that they do not cancel in any other row.
  [[nodiscard]] std::vector<double> null_direction_of(std::span<const std::size_t> rows) const {
    std::vector<double> move(hessian_.size());
    for (std::size_t k = 0; k < rows.size(); ++k) {
      move[rows[k]] = factor(rows[k]) * (1 + std::sin(static_cast<double>(k)) / 2);
    }
    std::vector<double> force(move.size());
    hessian_.multiply(move, force);
    std::ranges::transform(move, curvature_.inverse->times(force), move.begin(), std::minus());
    return move;
  }

  void examine(std::span<const std::size_t> rows) {
    const std::vector<double> direction = null_direction_of(rows);
    hessian_.multiply(direction, product_);
    double own = 0;
    for (const std::size_t i : rows) own += direction[i] * product_[i];
    own /= static_cast<double>(rows.size());
    if (own >= kNegativeCurvature) curvature_.flat_directions.push_back(tidied(direction));
    // With a mixed second derivative, the sum or the difference of two directions curves down.
    std::optional<std::size_t> partner;
    double lowest = own;
    for (const std::size_t l : curvature_.inverse->dependent()) {
      const double mixed = -std::abs(product_[l] * factor(l));
      if (!(mixed < lowest) || (rows.size() == 1 && l == rows[0])) continue;
      lowest = mixed;
      partner = l;
    }
    if (!(lowest < lowest_)) return;
    lowest_ = lowest;
    std::vector<double> down = direction;
    if (partner) {
      const std::vector<double> other = null_direction_of({&*partner, 1});
      const double sign = std::copysign(1.0, product_[*partner]);
      for (std::size_t i = 0; i < down.size(); ++i) down[i] -= sign * other[i];
    }
    curvature_.saddle_direction = tidied(down);
  }

  // Without the elements that are rounding, and with 1 as the largest.
  [[nodiscard]] std::vector<double> tidied(std::vector<double> direction) const {
    std::vector<double> scaled(direction.size());
    for (std::size_t i = 0; i < scaled.size(); ++i) {
      if (direction[i] != 0) scaled[i] = direction[i] / factor(i);
    }
    const double length = norm(scaled);
    double largest = 0;
    for (std::size_t i = 0; i < scaled.size(); ++i) {
      if (std::abs(scaled[i]) < kNegligibleFraction * length) direction[i] = 0;
      if (std::abs(direction[i]) > std::abs(largest) * (1 + kNegligibleFraction)) {
        largest = direction[i];
      }
    }
    for (double& element : direction) element = element == 0 ? 0 : element / largest;
    return direction;
  }

  const SymmetricMatrix& hessian_;
  Curvature& curvature_;
  std::vector<double> product_;
  double lowest_ = kNegativeCurvature;
};

}  // namespace

bool may_lack_directions(std::size_t listed, std::size_t parameters) {
  return parameters > kLargestWithAllDirections && listed >= kFewDirections;
}

Curvature analyse_curvature(Objective& objective, const Iterate& point, const Box& box,
                            const StopRule& rule) {
  Curvature curvature;
  curvature.is_at_limit.resize(point.size());
  curvature.is_flat.resize(point.size());
  std::vector<std::size_t> idle;
  std::vector<std::size_t> interior;
  interior.reserve(point.size());
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (touches_limit(point, box, rule, i)) {
      curvature.is_at_limit[i] = true;
    } else {
      (has_no_effect(objective, point, box, rule, i) ? idle : interior).push_back(i);
    }
  }
  curvature.inverse = std::make_shared<const Inverse>(point.hessian, std::move(interior));
  curvature.flat_count = idle.size() + curvature.inverse->dependent().size();
  if (curvature.flat_count == 0) return curvature;
  Classifier(point.hessian, curvature).run(idle);
  for (const std::vector<double>& direction : curvature.flat_directions) {
    for (std::size_t i = 0; i < direction.size(); ++i) {
      if (direction[i] != 0) curvature.is_flat[i] = true;
    }
  }
  return curvature;
}

ProfileTangents::ProfileTangents(const Iterate& point, const Box& box,
                                 std::span<const std::size_t> held)
    : hessian_(point.hessian), size_(point.size()) {
  std::vector<bool> is_held(size_);
  for (const std::size_t h : held) is_held[h] = true;
  for (std::size_t i = 0; i < hessian_.size(); ++i) {
    if (is_held[i] || box.blocks(i, point) || !(hessian_.diagonal(i) > 0)) continue;
    others_.push_back(i);
    factors_.push_back(unit_factor(hessian_.diagonal(i)));
  }
  SymmetricMatrix matrix;
  matrix.assign_part(hessian_, others_, factors_);
  if (!factor_.factor(matrix, kPadding)) others_.clear();
}

std::vector<double> ProfileTangents::of(std::size_t h) const {
  std::vector<double> tangent(size_);
  tangent[h] = 1;
  if (others_.empty()) return tangent;
  std::vector<double> row(size_);
  hessian_.multiply(tangent, row);
  std::vector<double> column = factors_;
  for (std::size_t k = 0; k < others_.size(); ++k) column[k] *= row[others_[k]];
  factor_.solve(column);
  for (std::size_t k = 0; k < others_.size(); ++k) {
    if (std::isfinite(column[k])) tangent[others_[k]] = -column[k] * factors_[k];
  }
  return tangent;
}

std::vector<std::vector<double>> profile_tangents(const Iterate& point, const Box& box,
                                                  std::span<const std::size_t> held) {
  const ProfileTangents tangents(point, box, held);
  return transformed(held, [&](std::size_t h) { return tangents.of(h); });
}

}  // namespace stitch::fit::numeric
