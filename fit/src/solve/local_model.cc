#include "fit/src/solve/local_model.h"

#include <algorithm>
#include <numeric>

namespace stitch::fit::numeric {
namespace {

constexpr int kMaxFaces = 6;
// The square of its inverse does not overflow.
constexpr double kSmallestScale = 1e-150;
// An element of a scaled positive matrix is at most 1.
constexpr double kLargestElement = 4;

}  // namespace

void LocalModel::build(const Iterate& point, const Box& box, double memory) {
  point_ = &point;
  box_ = &box;
  movable_.clear();
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (!box.blocks(i, point)) movable_.push_back(i);
  }
  for (std::vector<double>* vector :
       {&gradient_, &room_below_, &room_above_, &step_, &candidate_, &product_, &best_}) {
    vector->resize(movable_.size());
  }
  update_scales(memory);
  fill_scaled();
  if (balance_scales()) fill_scaled();
  solver_.prepare(matrix_);
  distance_ = solver_.decrease(gradient_);
}

void LocalModel::update_scales(double memory) {
  scales_.resize(point_->size());
  for (const std::size_t i : movable_) {
    scales_[i] = std::max(std::sqrt(std::abs(point_->hessian.diagonal(i))), memory * scales_[i]);
  }
  const auto lacks_scale = [&](std::size_t i) { return !(scales_[i] > kSmallestScale); };
  if (std::ranges::any_of(movable_, lacks_scale)) borrow_scales();
}

// A parameter with a zero on the diagonal takes its scale from anything else of the same unit: its
// mixed second derivatives, its gradient, or its inverse value.
void LocalModel::borrow_scales() {
  std::vector<double> known(scales_.size());  // Or 0, for those that have none or cannot move.
  for (const std::size_t i : movable_) known[i] = scales_[i] > kSmallestScale ? scales_[i] : 0;
  std::vector<double> borrowed(scales_.size());
  const auto borrow = [&](std::size_t i, std::size_t j, double value) {
    if (known[j] > 0) borrowed[i] = std::max(borrowed[i], std::abs(value) / known[j]);
  };
  const SymmetricMatrix& hessian = point_->hessian;
  hessian.for_each_entry([&](std::size_t i, std::size_t j, double value) { borrow(j, i, value); });
  // A row also borrows from the earlier rows that have just got their scale.
  hessian.for_each_entry([&](std::size_t i, std::size_t j, double value) {
    borrow(i, j, value);
    if (j != i || known[i] > 0 || box_->blocks(i, *point_)) return;
    double scale = borrowed[i];
    if (scale < kSmallestScale) scale = std::abs(point_->gradient[i]);
    if (scale < kSmallestScale) scale = 1 / std::max(std::abs(point_->x[i]), 1.0);
    scales_[i] = known[i] = scale;
  });
}

// Near an inflection the diagonal is tiny, and alone would allow an enormous step.
bool LocalModel::balance_scales() {
  const auto is_large = [](double value) { return std::abs(value) > kLargestElement; };
  bool has_large = false;
  matrix_.for_each_entry(
      [&](std::size_t /*k*/, std::size_t /*l*/, double value) { has_large |= is_large(value); });
  if (!has_large) return false;
  std::vector<double>& largest = product_;
  std::ranges::fill(largest, 1.0);
  matrix_.for_each_entry([&](std::size_t k, std::size_t l, double value) {
    largest[k] = std::max(largest[k], std::abs(value));
    largest[l] = std::max(largest[l], std::abs(value));
  });
  for (std::size_t k = 0; k < movable_.size(); ++k) scales_[movable_[k]] *= std::sqrt(largest[k]);
  return true;
}

void LocalModel::fill_scaled() {
  const std::size_t size = movable_.size();
  std::vector<double>& inverse_scales = product_;
  for (std::size_t k = 0; k < size; ++k) {
    const std::size_t i = movable_[k];
    inverse_scales[k] = 1 / scales_[i];
    gradient_[k] = point_->gradient[i] * inverse_scales[k];
    room_below_[k] = (box_->lower[i] - point_->x[i]) * scales_[i];
    room_above_[k] = (box_->upper[i] - point_->x[i]) * scales_[i];
  }
  matrix_.assign_part(point_->hessian, movable_, inverse_scales);
}

double LocalModel::extent() const {
  double sum = 0;
  for (const std::size_t i : movable_) {
    sum += point_->x[i] * point_->x[i] * std::abs(point_->hessian.diagonal(i));
  }
  return std::sqrt(sum);
}

Proposal LocalModel::descend(double radius, std::vector<double>& x) {
  const double shift = solver_.solve(gradient_, radius, step_);
  if (fits(step_)) {
    best_ = step_;
    best_decrease_ = 0.5 * (shift * dot(step_, step_) - dot(gradient_, step_));
    return finish(x);
  }
  std::ranges::fill(best_, 0.0);
  best_decrease_ = 0;
  consider_up_to_limit(step_, 1);
  consider_faces(radius);
  consider_steepest(radius);
  return finish(x);
}

Proposal LocalModel::leave_saddle(double radius, std::vector<double>& x) {
  std::ranges::fill(best_, 0.0);
  best_decrease_ = 0;
  solver_.lowest_direction(step_);
  for (const double factor : {radius, -radius}) {
    consider(step_, factor);
    consider_up_to_limit(step_, factor);
  }
  return finish(x);
}

bool LocalModel::fits(std::span<const double> step) const {
  for (std::size_t k = 0; k < step.size(); ++k) {
    if (step[k] < room_below_[k] || step[k] > room_above_[k]) return false;
  }
  return true;
}

// Projects factor * direction into the limits, and keeps it if it is the best so far.
void LocalModel::consider(std::span<const double> direction, double factor) {
  for (std::size_t k = 0; k < direction.size(); ++k) {
    candidate_[k] = std::clamp(factor * direction[k], room_below_[k], room_above_[k]);
  }
  matrix_.multiply(candidate_, product_);
  const double decrease = -dot(gradient_, candidate_) - 0.5 * dot(candidate_, product_);
  if (decrease > best_decrease_) {
    best_decrease_ = decrease;
    best_ = candidate_;
  }
}

void LocalModel::consider_up_to_limit(std::span<const double> direction, double factor) {
  double fraction = 1;
  for (std::size_t k = 0; k < direction.size(); ++k) {
    const double move = factor * direction[k];
    const double room = move < 0 ? room_below_[k] : room_above_[k];
    if (move != 0) fraction = std::min(fraction, room / move);
  }
  // The excess makes sure that rounding leaves the parameter on its limit, not beside it.
  consider(direction, factor * fraction * (1 + 1e-12));
}

// The Cauchy point. It is a poor step, but it always lowers the model.
void LocalModel::consider_steepest(double radius) {
  const double length = gradient_norm();
  if (length == 0) return;
  matrix_.multiply(gradient_, product_);
  const double curvature = dot(gradient_, product_) / (length * length);
  const double factor = -std::min(radius / length, curvature > 0 ? 1 / curvature : HUGE_VAL);
  consider(gradient_, factor);
  consider_up_to_limit(gradient_, factor);
}

// Pins the parameters that `step_` takes past a limit, solves again for the others, and repeats.
void LocalModel::consider_faces(double radius) {
  face_.resize(movable_.size());
  std::iota(face_.begin(), face_.end(), std::size_t{0});
  for (int round = 0; round < kMaxFaces; ++round) {
    consider(step_, 1);
    const std::size_t pinned =
        std::erase_if(face_, [&](std::size_t k) { return candidate_[k] != step_[k]; });
    if (pinned == 0 || face_.empty()) return;

    step_ = candidate_;
    for (const std::size_t k : face_) step_[k] = 0;
    matrix_.multiply(step_, product_);
    face_gradient_.clear();
    for (const std::size_t k : face_) face_gradient_.push_back(gradient_[k] + product_[k]);
    face_matrix_.assign_part(matrix_, face_);
    face_step_.resize(face_.size());
    face_solver_.prepare(face_matrix_);
    const double room = std::max(radius * radius - dot(step_, step_), 0.25 * radius * radius);
    face_solver_.solve(face_gradient_, std::sqrt(room), face_step_);
    for (std::size_t f = 0; f < face_.size(); ++f) step_[face_[f]] = face_step_[f];
  }
  consider(step_, 1);
}

Proposal LocalModel::finish(std::vector<double>& x) const {
  x = point_->x;
  for (std::size_t k = 0; k < movable_.size(); ++k) {
    const std::size_t i = movable_[k];
    if (best_[k] <= room_below_[k]) {
      x[i] = box_->lower[i];
    } else if (best_[k] >= room_above_[k]) {
      x[i] = box_->upper[i];
    } else {
      x[i] = box_->clamp(i, x[i] + best_[k] / scales_[i]);
    }
  }
  return {.decrease = best_decrease_, .length = norm(best_)};
}

}  // namespace stitch::fit::numeric
