#include "fit/src/model/interpolation.h"

#include <stitch/stitch.h>

namespace stitch::fit {

Value interpolate(const Value& table, const Value& position) {
  const Value last = cast(size(table), DType::kFloat64) - (2.0 * kTableMargin + 1);
  const Value held = clip(position, 0.0, last);
  const Value cell = stop_gradient(floor(held));
  const Value first_entry = cast(cell, DType::kInt64) + (kTableMargin - 2);
  const std::array<Value, 6> weights = interpolation_weights(held - cell);
  Value result = weights[0] * gather(table, first_entry);
  for (int i = 1; i < 6; ++i) result += weights[i] * gather(table, first_entry + i);
  return result;
}

}  // namespace stitch::fit
