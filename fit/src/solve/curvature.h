#pragma once

#include <memory>
#include <vector>

#include "fit/src/solve/inverse.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// What the Hessian says of a stationary point. Vectors and matrices cover all parameters.
struct Curvature {
  /// Parameters on a limit, or held. They are left out of the rest, and their elements are 0.
  std::vector<bool> is_at_limit;
  /// The inverse of the Hessian. With flat directions it is a generalised inverse, which gives the
  /// right variance to any function that does not change along them.
  std::shared_ptr<const Inverse> inverse;
  /// Each has 1 as its largest element, and exactly 0 for the parameters that it does not move. If
  /// there are too many to hold, the last one is a mixture of all that remain.
  std::vector<std::vector<double>> flat_directions;
  /// How many there are, listed or not, if the point is no saddle.
  std::size_t flat_count = 0;
  /// A direction in which the objective curves down; empty if there is none.
  std::vector<double> saddle_direction;
  /// For each parameter, whether a flat direction moves it.
  std::vector<bool> is_flat;

  [[nodiscard]] double variance(std::size_t i) const { return inverse->diagonal()[i]; }
};

/// Whether a list of the flat directions of that many parameters may have been cut short.
bool may_lack_directions(std::size_t listed, std::size_t parameters);

/// `point` has a Hessian. The objective is evaluated only to check a curvature that may be
/// rounding.
Curvature analyse_curvature(Objective& objective, const Iterate& point, const Box& box,
                            const StopRule& rule);

/// For each parameter h of `held`, the direction in which it moves by 1 and the parameters o that
/// are neither held nor blocked keep their gradients at zero: they move by -H_oo^-1 H_oh. Where
/// that is not known, they stay.
class ProfileTangents {
 public:
  /// The Hessian of `point` must outlive it.
  ProfileTangents(const Iterate& point, const Box& box, std::span<const std::size_t> held);
  [[nodiscard]] std::vector<double> of(std::size_t h) const;

 private:
  const SymmetricMatrix& hessian_;
  std::size_t size_;
  std::vector<std::size_t> others_;
  std::vector<double> factors_;
  Cholesky factor_;
};

/// All those tangents, in the order of `held`.
std::vector<std::vector<double>> profile_tangents(const Iterate& point, const Box& box,
                                                  std::span<const std::size_t> held);

}  // namespace stitch::fit::numeric
