#include "control/src/implicit/runge_kutta.h"

#include <fmt/format.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <array>
#include <limits>

#include "control/src/implicit/equation.h"
#include "gradients/src/masks.h"
#include "graph/src/apply.h"

namespace stitch::detail {
namespace {

using StageWeights = std::array<double, 7>;

constexpr std::array kStageTimes = {1. / 5, 3. / 10, 4. / 5, 8. / 9, 1.};
constexpr std::array<StageWeights, 5> kStageWeights = {{
    {1. / 5},
    {3. / 40, 9. / 40},
    {44. / 45, -56. / 15, 32. / 9},
    {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
    {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
}};
constexpr StageWeights kFifthOrder = {35. / 384,     0,       500. / 1113, 125. / 192,
                                      -2187. / 6784, 11. / 84};
// The fifth-order solution minus the fourth-order one.
constexpr StageWeights kErrorWeights = {71. / 57600,      0,         -71. / 16695, 71. / 1920,
                                        -17253. / 339200, 22. / 525, -1. / 40};

Value weighted_stages(const std::vector<Values>& stages, const StageWeights& weights,
                      std::size_t part) {
  Value total;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (weights[i] != 0) total = plus(total, weights[i] * stages[i][part]);
  }
  return total;
}

// A jump of the slope within a step adds as little as 0.001 of itself to the error estimate, and up
// to a half to the true error. It shows in that estimate, or in the third divided difference of the
// stages, being large for the range of the slope. The error at a jump varies erratically with the
// inputs, so it is held below the tolerance, where a fit or a root search will not notice it.
Value allowing_for_jumps(const Value& estimate, const std::vector<Values>& stages, double rtol) {
  const auto rise = [&](std::size_t stage) { return stages[stage][0] - stages[0][0]; };
  const Value range = maximum(maximum(abs(rise(2)), abs(rise(3))), abs(rise(6)));
  const Value third = 200. / 21 * rise(2) - 25. / 2 * rise(3) + 50. / 7 * rise(6);
  const double strictness = std::clamp(0.01 * rtol / machine_epsilon(range.dtype()), 1.0, 50.0);
  return select(abs(estimate) > 5e-4 * range || abs(third) > 0.25 * range,
                maximum(abs(estimate), strictness * range), estimate);
}

Value as_float64(const Value& x) { return cast(x, DType::kFloat64); }

}  // namespace

Values runge_kutta_step(const OdeSlopes& slopes, const Values& y, const Value& t, const Value& h,
                        std::vector<Values>& stages) {
  const auto moved = [&](const StageWeights& weights) {
    Values point = y;
    for (std::size_t i = 0; i < y.size(); ++i) point[i] += h * weighted_stages(stages, weights, i);
    return point;
  };
  for (std::size_t i = 0; i < kStageTimes.size(); ++i) {
    stages.push_back(slopes(moved(kStageWeights[i]), t + kStageTimes[i] * h));
  }
  return moved(kFifthOrder);
}

OdeProgress OdeProgress::of(const Values& state, std::size_t parts) {
  return {part_of(state, 0, parts), part_of(state, parts, parts), state[2 * parts],
          state[2 * parts + 1], state[2 * parts + 2]};
}

Values OdeProgress::state() const { return joined(y, slopes, Values{fraction, length, count}); }

OdeProgress OdeController::start(const Values& y, const Value& times) const {
  // The controller corrects this guess within a few steps.
  const Value guess = 1e-3 * abs(as_float64(at(times, -1) - at(times, 0)));
  return {y, slopes(y, at(times, 0)), literal(guess, 0), select(guess > 0, guess, 1),
          index_literal(guess, 0)};
}

OdeProgress OdeController::attempt(const OdeProgress& now, const Value& from,
                                   const Value& to) const {
  const DType dtype = from.dtype();
  const Value span = abs(as_float64(to - from));
  // A step is stretched a little rather than leave a sliver of the interval.
  const Value is_last = 1.01 * now.length >= (1 - now.fraction) * span;
  const Value fraction = select(is_last, 1, minimum(now.fraction + now.length / span, 1));
  const Value t = from + cast(now.fraction, dtype) * (to - from);
  const Value h = cast(fraction - now.fraction, dtype) * (to - from);
  std::vector<Values> stages = {now.slopes};
  const Values y = runge_kutta_step(slopes, now.y, t, h, stages);
  stages.push_back(slopes(y, t + h));

  const Value resolution = (4 * machine_epsilon(DType::kFloat64) * now.fraction + 1e-100) * span;
  const auto size = [&](std::size_t part) { return maximum(abs(now.y[part]), abs(y[part])); };
  const auto relative_error = [&](std::size_t part, const Value& allowed) {
    Value error = weighted_stages(stages, kErrorWeights, part);
    if (has_pieces && part == 0) {
      // A step that can hardly get shorter must do with the usual estimate.
      const Value can_shrink = (fraction - now.fraction) * span > 32 * resolution;
      error = select(can_shrink, allowing_for_jumps(error, stages, rtol), error);
    }
    return select(h * error == 0, 0, h * error / allowed);
  };
  const Value allowed = atol + rtol * size(0);
  Value error = max_norm(relative_error(0, allowed));
  error = select(isfinite(error) && isfinite(max_norm(y[0])), error,
                 std::numeric_limits<double>::infinity());
  // An element of a sensitivity cannot be more exact than the rounding of the largest. One that
  // overflows says nothing about the step.
  for (std::size_t part = 1; part < y.size(); ++part) {
    const Value rounding = 100 * machine_epsilon(dtype) * max_norm(finite_or_zero(y[part]));
    error = maximum(
        error,
        max_norm(finite_or_zero(relative_error(part, allowed + rtol * size(part) + rounding))));
  }

  const Value is_accepted = error <= 1;
  const Value growth = clip(0.9 * pow(as_float64(error), -0.2), 0.2, 10);
  Value length = (fraction - now.fraction) * span * growth;
  // A step that the interval has cut short is no reason to go on with short ones.
  length = select(is_last && growth >= 1, maximum(length, now.length), length);
  OdeProgress next = now;
  for (std::size_t i = 0; i < y.size(); ++i) {
    next.y[i] = select(is_accepted, y[i], now.y[i]);
    next.slopes[i] = select(is_accepted, stages.back()[i], now.slopes[i]);
  }
  next.fraction = select(is_accepted, fraction, now.fraction);
  next.length = select(length > resolution, length, 0);
  next.count = select(next.fraction == 1, now.count, now.count + 1);
  return next;
}

Value OdeController::is_alive(const OdeProgress& now) const {
  return now.length > 0 && now.count <= max_steps;
}

Values OdeController::checks(const OdeProgress& last, std::string_view call) const {
  return {solver_check(
              last.length > 0, call,
              fmt::format("the step size has fallen to nothing: the solution blows up, or the "
                          "function{} is not finite; end the times sooner, or check the equation{}",
                          last.y.size() > 1 ? " or one of its first two derivatives" : "",
                          atol == 0 ? ". An element that leaves 0 needs an atol above 0" : "")),
          solver_check(
              last.count <= max_steps, call,
              "it needs more than max_steps: the equation is stiff or switches very often, or its "
              "solution blows up; raise max_steps, loosen rtol and atol, or end the times sooner")};
}

}  // namespace stitch::detail
