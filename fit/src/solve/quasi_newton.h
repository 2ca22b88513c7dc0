#pragma once

#include <functional>
#include <vector>

#include "fit/src/solve/factor/cholesky.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric {

/// Finds a minimum by gradients alone, with the Hessian of one nearby. It is L-BFGS whose first
/// matrix is that Hessian (Nocedal and Wright, Numerical Optimization, algorithm 7.4), so it takes
/// a few steps, and the Hessian is factored only when other parameters can move. One that is far
/// from positive definite only gives each parameter its scale.
///
/// It cannot tell a saddle from a minimum, so what a result rests on needs Newton's method too.
class QuasiNewton {
 public:
  /// With fewer parameters, a Hessian and its factor cost only a few gradients.
  static constexpr std::size_t kFewestParameters = 200;

  /// `hessian` must not change while it is in use here. Memory is kept from one to the next.
  void use(const SymmetricMatrix& hessian);

  /// Moves `point.x`, which is within `box`, downhill, and fills in its value and gradient. Returns
  /// whether the estimated decrease that remains is within the rule's tolerance.
  bool minimize(Objective& objective, const Box& box, const StopRule& rule, Iterate& point);

 private:
  /// A step, and the change of the gradient over it.
  struct Pair {
    std::vector<double> step;
    std::vector<double> change;
  };

  [[nodiscard]] bool is_factored() const;
  bool move_only(const std::function<bool(std::size_t)>& can_move);
  [[nodiscard]] std::vector<double> scaled_gradient(const Iterate& point) const;
  [[nodiscard]] std::vector<double> solved(std::vector<double> gradient) const;
  bool search_line(Objective& objective, const Box& box, const StopRule& rule,
                   const std::vector<double>& newton, double decrease, Iterate& point);

  const SymmetricMatrix* hessian_ = nullptr;
  // These cover the parameters that can move, scaled to a unit diagonal.
  std::vector<std::size_t> movable_;
  std::vector<double> factors_;
  SymmetricMatrix scaled_;
  Cholesky factor_;
  std::size_t failed_shifts_ = 0;
  std::vector<Pair> pairs_;
};

}  // namespace stitch::fit::numeric
