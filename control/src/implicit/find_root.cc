#include <stitch/control/branches.h>
#include <stitch/control/custom_derivatives.h>
#include <stitch/control/loops.h>
#include <stitch/gradients/derivatives.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>

#include <cmath>
#include <limits>

#include "control/src/body_types.h"
#include "control/src/implicit/linear_solve.h"
#include "control/src/trace.h"
#include "control/src/user_rules/rule_checks.h"
#include "gradients/src/arguments.h"
#include "gradients/src/vectorize.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

// An equation counts as solved when |f| <= |J| (rtol |x| + atol), row by row. That is Oettli and
// Prager's backward error, which depends on the units of neither the unknowns nor the equations.
//
// For a scalar, the loops hold only element-wise ops, so under vmap all examples iterate together.

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kFindRoot = "find_root";

class RootSearch {
 public:
  RootSearch(const ArrayMap& f, const Value& initial, const RootOptions& options)
      : initial_(initial),
        epsilon_(machine_epsilon(initial.dtype())),
        rtol_(require_tolerance(
            kFindRoot, "rtol",
            options.rtol.value_or(initial.dtype() == DType::kFloat64 ? 1e-12 : 1e-5))),
        atol_(std::max(require_tolerance(kFindRoot, "atol", options.atol),
                       underflow_limit(initial.dtype()))),
        max_steps_(require_count(kFindRoot, "max_steps", options.max_steps)),
        is_matrix_free_(options.matrix_free && !initial.shape().is_scalar()),
        f_(Equation::trace(kFindRoot, {initial},
                           [&](const Values& x) { return call_user(kFindRoot, f, x[0]); })) {}

  [[nodiscard]] Value by_newton() const;
  [[nodiscard]] Value in_bracket(const Value& first, const Value& second) const;

  // The implicit function theorem: J dx = -df, where df is the change of f at a fixed x.
  [[nodiscard]] Value with_derivatives(const Value& root) const {
    const Values inputs = f_.real_captures();
    const auto rule = [&](const Value& x, const Values& tangents) {
      const Value change = -f_.tangent({x}, {Value()}, with_holes(inputs, tangents));
      if (!is_matrix_free_) return divided(change, dense_jacobian(x));
      return solve_linear("a derivative of find_root", jacobian_map(x), change, {},
                          KrylovSettings::of(x.dtype()));
    };
    return custom_jvp(stop_gradient(conform(root, initial_)), without_holes(inputs), rule);
  }

 private:
  struct Linearised {
    Value step;
    Value slack;  // The residual that the tolerances allow.
  };

  [[nodiscard]] ArrayMap jacobian_map(const Value& x) const {
    return [this, x](const Value& v) { return f_.tangent({x}, {v}); };
  }

  [[nodiscard]] Value dense_jacobian(const Value& x) const {
    if (x.shape().is_scalar()) return f_.tangent({x}, {literal(x, 1)});
    const Value own = own_node(x);
    return jacobian(flatten(f_({own})), {own});
  }

  static Value divided(const Value& x, const Value& matrix) {
    return x.shape().is_scalar() ? x / matrix : reshape(solve(matrix, flatten(x)), extents(x));
  }

  [[nodiscard]] Linearised linearise(const Value& x, const Value& residual) const {
    const Value allowed = rtol_ * abs(x) + atol_;
    if (is_matrix_free_) {
      // Products with vectors within the tolerance bound each row of |J| from below.
      const ArrayMap times = jacobian_map(x);
      const auto bound = [&](std::size_t seed) {
        return abs(times(5 * (0.4 + irregular_like(x, seed)) * allowed));
      };
      const KrylovOutcome step =
          iterate_krylov(times, -residual, {}, KrylovSettings::of(x.dtype()));
      return {select(step.has_converged, step.x, std::numeric_limits<double>::quiet_NaN()),
              finite_or_zero(maximum(bound(1), bound(2)))};
    }
    const Value matrix = dense_jacobian(x);
    const Value slack = x.shape().is_scalar()
                            ? abs(matrix) * allowed
                            : reshape(matmul(abs(matrix), flatten(allowed)), extents(x));
    return {divided(-residual, matrix), finite_or_zero(slack)};
  }

  // Whether only rounding keeps the line search from a root. Then the step is tiny, and a much
  // longer one in its direction changes f as predicted, which it does not at a minimum or an edge.
  [[nodiscard]] Value is_at_rounding(const Value& is_stalled, const Value& x, const Value& residual,
                                     const Value& step) const {
    constexpr double kStretch = 100;
    const Value length = max_norm(step);
    const Value is_tiny = is_stalled && length <= maximum(std::sqrt(epsilon_) * max_norm(x),
                                                          rtol_ * maximum(max_norm(initial_), 1));
    const Value spacing = epsilon_ * maximum(max_norm(x), max_norm(initial_));
    const Value stretch = kStretch * maximum(spacing / length, 1);
    const Value beyond = f_({select(is_tiny, x + stretch * step, x)});
    return is_tiny &&
           max_norm(beyond - (1 - stretch) * residual) <= 0.5 * stretch * max_norm(residual);
  }

  static Value out_of_steps(const Value& unless) {
    return solver_check(unless, kFindRoot,
                        "there is no convergence within max_steps; start closer to the root, raise "
                        "max_steps, or give atol for a multiple root at 0");
  }

  static Value all_of(const Value& flags) { return flags.shape().is_scalar() ? flags : all(flags); }

  Value initial_;
  double epsilon_;
  double rtol_;
  double atol_;
  std::int64_t max_steps_;
  bool is_matrix_free_;
  Equation f_;
};

// Each trip tries one point of the line search. The first one tries the start itself.
Value RootSearch::by_newton() const {
  enum Slot : std::uint8_t { kX, kResidual, kStep, kSlack, kExcess, kDamping, kCount, kIsRoot };
  constexpr double kSufficientDecrease = 1e-4;
  constexpr double kLeastDamping = 1e-30;
  // Equations that are solved do not count, so their rounding cannot hide progress in the others.
  const auto excess = [](const Value& residual, const Value& slack) {
    return safe_norm(maximum(abs(residual) - slack, 0));
  };
  const auto trial_of = [](const Values& now) { return now[kX] + now[kDamping] * now[kStep]; };
  const auto can_move = [&](const Values& now) {
    return all_of(isfinite(now[kStep])) && now[kDamping] > kLeastDamping &&
           !all_of(trial_of(now) == now[kX]);
  };
  const auto goes_on = [&](const Values& now) {
    const Value is_first = now[kCount] == 0 && now[kDamping] == 1;
    return is_first || (!now[kIsRoot] && can_move(now) && now[kCount] <= max_steps_);
  };
  const auto step = [&](const Values& now) {
    const Value x = trial_of(now);
    const Value residual = f_({x});
    const auto accept = [&] {
      const auto [next, slack] = linearise(x, residual);
      const Value left = excess(residual, slack);
      // With a nearly singular Jacobian, a small residual alone does not pin x down.
      const Value is_close =
          max_norm(next) <= std::max(rtol_, std::cbrt(epsilon_)) * max_norm(x) + atol_;
      return Values{x,
                    residual,
                    next,
                    slack,
                    left,
                    literal(x, 1),
                    now[kCount] + 1,
                    (left == 0 && is_close) || all_of(residual == 0)};
    };
    const auto shorten = [&] {
      Values same = now;
      same[kDamping] *= 0.5;
      return same;
    };
    const Value reached = excess(residual, now[kSlack]);
    const Value is_better =
        reached == 0 || reached < (1 - kSufficientDecrease * now[kDamping]) * now[kExcess];
    if (!x.shape().is_scalar()) return cond(is_better, accept, shorten);
    Values next = accept();
    const Values same = shorten();
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = select(is_better, next[i], same[i]);
    return next;
  };
  const Value zeros = zeros_like(initial_);
  const Values last = while_loop(
      {initial_, zeros, zeros, zeros, literal(zeros, std::numeric_limits<double>::infinity()),
       literal(zeros, 1), index_literal(zeros, 0), literal(zeros, Array::scalar(false))},
      goes_on, step);

  const Value has_started = last[kCount] > 0;
  const Value has_step = all_of(isfinite(last[kStep]));
  const Value is_stalled = has_started && !last[kIsRoot] && has_step && !can_move(last);
  const Value root = select(last[kIsRoot] && has_step, last[kX] + last[kStep], last[kX]);
  return after(
      root,
      {solver_check(has_started, kFindRoot,
                    "the function is not finite at the start; start elsewhere"),
       solver_check(last[kIsRoot] || has_step, kFindRoot,
                    is_matrix_free_ ? "GMRES finds no Newton step, as the Jacobian is singular or "
                                      "ill-conditioned; start elsewhere, or drop matrix_free"
                                    : "the derivative is singular or not finite on the way; start "
                                      "elsewhere, or give a scalar a bracket"),
       solver_check(
           !is_stalled || is_at_rounding(is_stalled, last[kX], last[kResidual], last[kStep]),
           kFindRoot,
           "no step reduces the residual, which is not zero: the function has a local "
           "minimum or a jump there, and perhaps no root; start elsewhere, or give a "
           "scalar a bracket"),
       out_of_steps(last[kIsRoot] || !can_move(last))});
}

Value RootSearch::in_bracket(const Value& first, const Value& second) const {
  enum Slot : std::uint8_t { kX, kLow, kHigh, kLastStep, kResidual, kSlope, kCount, kIsDone };
  const Value low = minimum(first, second);
  const Value high = maximum(first, second);
  const Value at_low = f_({low});
  const Value at_high = f_({high});
  const Value is_bracket = sign(at_low) * sign(at_high) <= 0 && isfinite(high - low);
  const Value reach = maximum(abs(low), abs(high));

  const auto step = [&](const Values& now) {
    const Value& x = now[kX];
    const Value residual = f_({x});
    const Value slope = dense_jacobian(x);
    const Value is_left = sign(residual) == sign(at_low);
    const Value a = select(is_left, x, now[kLow]);
    const Value b = select(is_left, now[kHigh], x);
    const Value newton = x - residual / slope;
    const Value is_close = abs(residual) <= finite_or_zero(abs(slope) * (rtol_ * abs(x) + atol_));
    // Around 0 the numbers are too dense to be bisected down to neighbours.
    const Value floor = select(a < 0 && b > 0, epsilon_ * epsilon_ * reach, 0);
    const Value is_done =
        is_close || isnan(residual) || b - a <= 2 * epsilon_ * abs(x) + atol_ + floor;

    // Ends that are orders of magnitude apart are bisected in the exponent.
    const Value is_wide = sign(a) == sign(b) && abs(b - a) > 1e3 * minimum(abs(a), abs(b));
    const Value middle = select(is_wide, sign(a) * sqrt(abs(a)) * sqrt(abs(b)), a + 0.5 * (b - a));
    const Value is_inside = newton > a && newton < b;
    const Value is_quick = is_inside && abs(newton - x) <= 0.5 * now[kLastStep];
    const Value next =
        select(is_done, select(is_close && is_inside, newton, x), select(is_quick, newton, middle));
    return Values{next, a, b, abs(next - x), residual, slope, now[kCount] + 1, is_done};
  };
  const Value inside = select(isnan(initial_), low, clip(initial_, low, high));
  const Value start = select(at_low == 0, low, select(at_high == 0, high, inside));
  const Values last = while_loop(
      {start, low, high, high - low, literal(low, 0), literal(low, 0), index_literal(low, 0),
       !is_bracket},
      [&](const Values& now) { return !now[kIsDone] && now[kCount] <= max_steps_; }, step);

  // A bracket also closes on a pole, where f has grown, and on a jump, which no slope explains.
  const Value left = abs(last[kResidual]);
  const Value width = std::max(rtol_, std::sqrt(epsilon_)) * reach + atol_;
  const Value is_root = left == 0 || (left <= maximum(abs(at_low), abs(at_high)) &&
                                      left <= abs(last[kSlope]) * width);
  return after(last[kX],
               {solver_check(is_bracket, kFindRoot,
                             "the bracket must be finite, and the function must have opposite "
                             "signs at its ends; move them"),
                solver_check(is_root || !last[kIsDone], kFindRoot,
                             "the function has a pole, a jump or a NaN in the bracket, where it "
                             "should have a root; narrow the bracket"),
                out_of_steps(last[kIsDone])});
}

template <class Iterate>
Value published_root(const RootSearch& search, const Iterate& iterate) {
  Value root;
  {
    const InternalNodes internal;
    root = search.with_derivatives(iterate());
  }
  return published(root, root);
}

}  // namespace
}  // namespace detail

using namespace detail;

Value find_root(const ArrayMap& f, const Operand& initial, const RootOptions& options) {
  const CallSite site(initial);
  const RootSearch search(f, require_real(kFindRoot, "the start", initial), options);
  return published_root(search, [&] { return search.by_newton(); });
}

Value find_root(const ArrayMap& f, const Operand& initial, const Operand& low, const Operand& high,
                const RootOptions& options) {
  const CallSite site(initial);
  const Value start = require_real(kFindRoot, "the start", initial);
  if (!start.shape().is_scalar()) {
    reject<ShapeError>(
        "find_root: a bracket needs a scalar, but the start is {}; use vmap for many",
        describe(node_of(start)));
  }
  Values ends;
  for (const Operand* end : {&low, &high}) {
    ends.push_back(value_or_literal(kFindRoot, *end, start, start.dtype()));
    require_fit(kFindRoot, "the ends of the bracket must be like the start", ends.back(), start);
  }
  require_in_graph(kFindRoot, ends, start.graph());
  const RootSearch search(f, start, options);
  return published_root(search, [&] { return search.in_bracket(ends[0], ends[1]); });
}

}  // namespace stitch
