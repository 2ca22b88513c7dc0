#include "fit/src/model/height.h"

#include <stitch/graph/graph.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit {
namespace {

// Stands in for log(0) where -inf would give NaN.
constexpr double kLowestLog = -1e300;
// The square of exp(kLargestExcess), which a Hessian holds, is still finite.
constexpr double kLargestExcess = 300;
constexpr double kUnderflow = -746;

Value plus(const Value& a, const Value& b) { return a.empty() ? b : b.empty() ? a : a + b; }
Value times(const Value& a, const Value& b) { return a.empty() ? b : b.empty() ? a : a * b; }

// One instruction, where `maximum` takes three to keep a NaN in `a` too.
Value larger(const Value& a, const Value& b) { return select(a > b, a, b); }

Graph graph_of(const Height& height) {
  return (height.log.empty() ? height.factor : height.log).graph();
}
Value log_part(const Height& height) {
  return height.log.empty() ? graph_of(height).constant(0.0) : height.log;
}
Value factor_part(const Height& height) {
  return height.factor.empty() ? graph_of(height).constant(1.0) : height.factor;
}

}  // namespace

Value value_of(const Height& height) {
  return height.log.empty() ? height.factor : times(height.factor, exp(height.log));
}

Value log_of(const Height& height) {
  return height.factor.empty() ? height.log : plus(height.log, log(height.factor));
}

Height operator*(const Height& a, const Height& b) {
  return {plus(a.log, b.log), times(a.factor, b.factor)};
}

Height scaled(const Height& height, const Value& factor) { return height * Height{{}, factor}; }

Height divided(const Height& height, const Height& divisor) {
  if (!height.log.empty()) return {height.log - log_of(divisor), height.factor};
  const Value size = factor_part(divisor);
  if (height.factor.shape().is_static() || !size.shape().is_scalar() ||
      !log_part(divisor).shape().is_scalar()) {
    return scaled(height, reciprocal(value_of(divisor)));
  }
  // As a factor, a normalisation would enter every second derivative at every event.
  return {-log_of({divisor.log, abs(size)}), height.factor * sign(size)};
}

Height only_where(const Value& condition, const Height& height) {
  return {height.log.empty() ? Value() : select(condition, height.log, -HUGE_VAL),
          height.factor.empty() ? Value() : select(condition, height.factor, 0.0)};
}

Height choose(const Value& condition, const Height& if_true, const Height& if_false) {
  return {select(condition, log_part(if_true), log_part(if_false)),
          select(condition, factor_part(if_true), factor_part(if_false))};
}

Height weighted_sum(const std::vector<Height>& heights, const std::vector<Value>& coefficients,
                    const std::vector<bool>& is_list) {
  const auto has_axis = [&](std::size_t i) { return i < is_list.size() && is_list[i]; };
  if (heights.size() == 1 && !has_axis(0)) return scaled(heights[0], coefficients[0]);
  Height total;
  const auto add = [&](std::size_t i, const Value& value) {
    const Value term = coefficients[i] * value;
    total.factor = plus(total.factor, has_axis(i) ? sum(term, -1) : term);
  };
  if (std::ranges::all_of(heights, [](const Height& h) { return h.log.empty(); })) {
    for (std::size_t i = 0; i < heights.size(); ++i) add(i, heights[i].factor);
    return total;
  }
  // The scale is that of the largest summand that is present. One whose coefficient is zero may
  // exceed it by any amount, which is capped so that it adds 0 rather than NaN.
  Value scale = graph_of(heights[0]).constant(kLowestLog);
  for (std::size_t i = 0; i < heights.size(); ++i) {
    const Value absence = select(coefficients[i] == 0.0, kLowestLog, 0.0);
    const Value present = log_part(heights[i]) + absence;
    scale = larger(has_axis(i) ? max(present, -1) : present, scale);
  }
  total.log = stop_gradient(scale);
  for (std::size_t i = 0; i < heights.size(); ++i) {
    const Value log = log_part(heights[i]);
    const Value aligned = has_axis(i) ? expand_dims(scale, -1) : scale;
    const Value shift = stop_gradient(larger(log - kLargestExcess, aligned));
    add(i, value_of({log - shift, heights[i].factor}));
  }
  return total;
}

Height sum_of(const std::vector<Height>& heights) {
  if (heights.size() == 1) return heights[0];
  std::vector<Height> exponentials;
  std::vector<Value> factors;
  for (const Height& height : heights) {
    exponentials.push_back(
        {height.log, height.log.empty() ? graph_of(height).constant(1.0) : Value()});
    factors.push_back(factor_part(height));
  }
  return weighted_sum(exponentials, factors);
}

// The scale is that of the largest element that is present, as in `weighted_sum`.
std::pair<Height, Value> rescaled_rows(const Height& height) {
  const bool has_zeros = !height.factor.empty();
  const Value present =
      has_zeros ? select(height.factor == 0.0, kLowestLog, height.log) : height.log;
  const Value scale = stop_gradient(max(select(present > kLowestLog, present, kLowestLog), -1));
  const Value log = height.log - expand_dims(scale, -1);
  if (!has_zeros) return {{log}, scale};
  // Where the exponential underflows, the factor and its derivatives may be anything.
  return {{minimum(log, kLargestExcess), select(log < kUnderflow, 0.0, height.factor)}, scale};
}

Height sum_over_nodes(const Height& height, const Value& weights) {
  if (height.log.empty()) return {{}, sum(height.factor * weights, -1)};
  const auto [shifted, scale] = rescaled_rows({height.log + zeros_like(weights), height.factor});
  return {scale, sum(times(shifted.factor, weights) * exp(shifted.log), -1)};
}

}  // namespace stitch::fit
