#pragma once

#include <stitch/graph/value.h>

#include <utility>
#include <vector>

namespace stitch::fit {

/// The number factor * exp(log). The logarithm keeps far tails from underflowing, and the factor
/// lets it be zero or negative. One of the two may be empty.
struct Height {
  Value log;
  Value factor;
};

Value value_of(const Height& height);
Value log_of(const Height& height);

Height operator*(const Height& a, const Height& b);
Height scaled(const Height& height, const Value& factor);
/// Puts the divisor where it costs nothing per event: into the logarithm, if there is one.
Height divided(const Height& height, const Height& divisor);
/// Zero, with all its derivatives, where `condition` is false.
Height only_where(const Value& condition, const Height& height);
Height choose(const Value& condition, const Height& if_true, const Height& if_false);

/// The sum of coefficient * height. Coefficients may be zero or negative. A summand for which
/// `is_list` is set has a further last axis, which is summed too.
Height weighted_sum(const std::vector<Height>& heights, const std::vector<Value>& coefficients,
                    const std::vector<bool>& is_list = {});
/// For few heights, or few elements.
Height sum_of(const std::vector<Height>& heights);
/// The same with a `log` of at most about 0 along the last axis, and what was taken from that.
std::pair<Height, Value> rescaled_rows(const Height& height);
/// The sum of weight * height over the last axis.
Height sum_over_nodes(const Height& height, const Value& weights);

}  // namespace stitch::fit
