#pragma once

#include <span>
#include <vector>

#include "fit/src/solve/damped_solver.h"
#include "fit/src/solve/linear_algebra.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// What the model expects of a step.
struct Proposal {
  double decrease = 0;
  double length = 0;
};

/// The quadratic model of an objective about a point, over the parameters that can move.
///
/// Lengths are scaled by the curvature along each parameter, so that 1 is about one standard error
/// whatever the parameter's unit.
class LocalModel {
 public:
  /// Forgets earlier points.
  void reset() {
    scales_.clear();
    solver_.reset();
    face_solver_.reset();
  }
  /// Both must outlive their use here. A scale is at least `memory` times that of the last point.
  void build(const Iterate& point, const Box& box, double memory = 0);

  /// The decrease to the model's minimum, ignoring limits that are not yet reached.
  [[nodiscard]] double distance() const { return distance_; }
  [[nodiscard]] double gradient_norm() const { return norm(gradient_); }
  /// The scaled length of x itself. Times epsilon, it is the spacing of floating-point positions.
  [[nodiscard]] double extent() const;
  [[nodiscard]] double weakest_curvature() const { return solver_.weakest_curvature(); }
  [[nodiscard]] double negative_curvature() const { return solver_.least_shift(); }

  /// Write the end of a step within the limits and about `radius`: one that follows the gradient,
  /// or one along the most negative curvature.
  Proposal descend(double radius, std::vector<double>& x);
  Proposal leave_saddle(double radius, std::vector<double>& x);

 private:
  void update_scales(double memory);
  void borrow_scales();
  bool balance_scales();
  void fill_scaled();

  [[nodiscard]] bool fits(std::span<const double> step) const;
  void consider(std::span<const double> direction, double factor);
  void consider_up_to_limit(std::span<const double> direction, double factor);
  void consider_steepest(double radius);
  void consider_faces(double radius);
  Proposal finish(std::vector<double>& x) const;

  const Iterate* point_ = nullptr;
  const Box* box_ = nullptr;
  std::vector<double> scales_;        // Per parameter.
  std::vector<std::size_t> movable_;  // All below is scaled, and has one element per entry here.
  std::vector<double> gradient_;
  SymmetricMatrix matrix_;
  std::vector<double> room_below_;
  std::vector<double> room_above_;
  DampedSolver solver_;
  double distance_ = 0;

  std::vector<double> step_;
  std::vector<double> candidate_;
  std::vector<double> product_;
  std::vector<double> best_;
  double best_decrease_ = 0;

  // The smaller problem left when some parameters are pinned to their limits.
  std::vector<std::size_t> face_;
  std::vector<double> face_gradient_;
  SymmetricMatrix face_matrix_;
  std::vector<double> face_step_;
  DampedSolver face_solver_;
};

}  // namespace stitch::fit::numeric
