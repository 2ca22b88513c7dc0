#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <functional>
#include <optional>

// Solutions of equations. The function that states the equation is called once, at once, and
// becomes a body, as in branches.h. It gives a Value with the type and shape of the unknown.
//
// A solution has derivatives in all that the function uses, in both modes. They are those of the
// exact solution, to about the tolerance, wherever the iteration started. A run in which a solver
// does not converge throws SolverError, which names the cause. Options out of range throw
// GraphError.

namespace stitch {

struct RootOptions {
  /// The iteration ends when a change of each unknown by `rtol * abs(x) + atol` would explain the
  /// residual, and then takes one more Newton step. By default 1e-12, or 1e-5 in float32.
  std::optional<double> rtol;
  /// Needed only for a multiple root at 0.
  double atol = 0;
  std::int64_t max_steps = 300;
  /// Finds the steps and the derivatives by GMRES, for a system whose Jacobian is too large to
  /// hold.
  bool matrix_free = false;
};

/// An x with f(x) = 0, by Newton's method with a line search from `initial`, which has any shape.
[[nodiscard]] STITCH_API Value find_root(const std::function<Value(const Value& x)>& f,
                                         const Operand& initial, const RootOptions& options = {});

/// A scalar root between `low` and `high`, where `f` has opposite signs. Bisection takes over
/// wherever Newton's method is slow or leaves the bracket.
[[nodiscard]] STITCH_API Value find_root(const std::function<Value(const Value& x)>& f,
                                         const Operand& initial, const Operand& low,
                                         const Operand& high, const RootOptions& options = {});

enum class LinearMethod : std::uint8_t {
  kGmres,               ///< Restarted GMRES, for any operator that has an inverse.
  kConjugateGradients,  ///< For a symmetric positive definite one.
};

struct LinearSolveOptions {
  LinearMethod method = LinearMethod::kGmres;
  /// Where the iteration starts. Empty means zero.
  Value initial;
  /// The norm of the true residual over that of `b`; by default 1e-12, or 1e-6 in float32. Where
  /// rounding allows no such residual, the least that it allows will do, up to 6e-6 (5e-3).
  std::optional<double> rtol;
  /// The most products with the operator. By default 1000, plus 20 for each unknown.
  std::optional<std::int64_t> max_steps;
  /// How many vectors GMRES keeps. By default 64, and if that is slow up to 1024, within 2^25
  /// elements.
  std::optional<std::int64_t> restart;
};

/// The x with matvec(x) = b, for a linear `matvec` and a `b` of any shape. No matrix is formed. A
/// derivative costs another such solve.
[[nodiscard]] STITCH_API Value linear_solve(const std::function<Value(const Value& x)>& matvec,
                                            const Operand& b,
                                            const LinearSolveOptions& options = {});

struct OdeOptions {
  /// Each step's estimated error in each element is within `rtol * abs(y) + atol`. By default 1e-8
  /// and 1e-10, or 1e-5 and 1e-6 in float32.
  std::optional<double> rtol;
  std::optional<double> atol;
  /// The most steps beside those that end at one of the times. It may be up to 1e8, and a
  /// derivative takes 8 bytes for each.
  std::int64_t max_steps = 100'000;
};

/// The solution of dy/dt = f(y, t) at each of `times`, along a new leading axis, by Dormand and
/// Prince's 5(4) pair with adaptive steps. It is `initial` at the first time. `times` is a vector
/// of the same type, which increases or decreases throughout. Derivatives also lead to both.
[[nodiscard]] STITCH_API Value odeint(const std::function<Value(const Value& y, const Value& t)>& f,
                                      const Operand& initial, const Operand& times,
                                      const OdeOptions& options = {});

}  // namespace stitch
