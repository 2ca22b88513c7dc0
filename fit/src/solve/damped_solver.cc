#include "fit/src/solve/damped_solver.h"

#include <algorithm>
#include <limits>

#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

constexpr double kNothing = std::numeric_limits<double>::quiet_NaN();
// A smaller pivot is rounding, and would send the step anywhere along a flat direction.
constexpr double kSmallestPivot = 1e-14;
constexpr double kSmallestShift = 1e-13;
constexpr double kFirstGuess = 0.05;
// The least shift is found to this factor.
constexpr double kShiftBracket = 3;
// Keeps the shifted matrix away from singular. Without it, the slight negative curvature beside a
// curved flat valley sends every step far along the valley, and out of it again.
constexpr double kShiftMargin = 1.2;
constexpr double kRadiusSlack = 1.2;
constexpr int kMaxRefinements = 30;
constexpr int kInverseIterations = 40;

}  // namespace

void DampedSolver::prepare(const SymmetricMatrix& matrix) {
  matrix_ = &matrix;
  factored_shift_ = kNothing;
  if (use_shift(0) && factor_.smallest_pivot() > kSmallestPivot) {
    least_shift_ = 0;
    weakest_curvature_ = factor_.smallest_pivot();
  } else {
    find_least_shift();
    weakest_curvature_ = 0;
  }
}

bool DampedSolver::use_shift(double shift) {
  if (shift == factored_shift_) return true;
  const bool is_positive = factor_.factor(*matrix_, shift);
  factored_shift_ = is_positive ? shift : kNothing;
  return is_positive;
}

// Moves away from the last matrix's shift in growing steps until the answer is bracketed, then
// bisects.
void DampedSolver::find_least_shift() {
  double fails = 0;
  double works = std::numeric_limits<double>::infinity();
  double shift = std::isnormal(least_shift_) ? least_shift_ / kShiftMargin : kFirstGuess;
  for (double stride = kShiftBracket; std::isfinite(shift); stride *= stride) {
    (use_shift(shift) ? works : fails) = shift;
    if (works <= std::max(1.001 * kShiftBracket * fails, 1.001 * kSmallestShift)) break;
    if (std::isinf(works)) {
      shift = fails * stride;
    } else if (fails == 0) {
      shift = std::max(works / stride, kSmallestShift);
    } else {
      shift = std::sqrt(fails * works);
    }
  }
  least_shift_ = kShiftMargin * works;
}

double DampedSolver::decrease(std::span<const double> gradient) {
  if (std::isinf(least_shift_) || !use_shift(least_shift_)) return HUGE_VAL;
  return 0.5 * factor_.inverse_form(gradient);
}

double DampedSolver::solve(std::span<const double> gradient, double radius,
                           std::span<double> step) {
  double shift = least_shift_;
  for (int refinement = 0;; ++refinement) {
    use_shift(shift);
    std::ranges::transform(gradient, step.begin(), std::negate());
    factor_.solve(step);
    const double length = norm(step);
    if (!(length > kRadiusSlack * radius) || refinement == kMaxRefinements) return shift;
    // Newton's method on 1/length(shift), which is concave, so it never overshoots.
    const double ratio = length / std::sqrt(factor_.inverse_form(step));
    shift += ratio * ratio * (length - radius) / radius;
  }
}

void DampedSolver::lowest_direction(std::span<double> direction) {
  use_shift(least_shift_);
  // Inverse iteration. The start is irregular, so that no symmetry makes it orthogonal to the
  // answer.
  for (std::size_t i = 0; i < direction.size(); ++i)
    direction[i] = std::sin(static_cast<double>(i * i + 1));
  for (int iteration = 0; iteration < kInverseIterations; ++iteration) {
    factor_.solve(direction);
    const double length = norm(direction);
    for (double& element : direction) element /= length;
  }
}

}  // namespace stitch::fit::numeric
