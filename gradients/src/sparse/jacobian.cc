#include "gradients/src/sparse/jacobian.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "gradients/src/sparse/probing.h"
#include "gradients/src/vectorize.h"

namespace stitch::detail {
namespace {

bool is_unrolled(const Extent& directions) {
  return directions.fixed > 0 && directions.fixed <= kMaxUnrolledDirections;
}

Value unrolled_jacobian(const Value& value, std::span<const Value> inputs, int axis) {
  std::vector<Value> columns;
  for (const Value& input : inputs) {
    for (std::int64_t i = 0; i < input.shape().element_count(); ++i) {
      const std::array unit = {unit_tangent(input, i)};
      columns.push_back(
          or_zero(push_forward_masked({&value, 1}, {&input, 1}, unit)[0].value, value));
    }
  }
  return stack(columns, axis);
}

}  // namespace

Value reverse_jacobian(const Value& value, std::span<const Value> inputs) {
  const InternalNodes internal;
  const auto row = [&](std::span<const Masked> seed) {
    Values slopes = or_zeros(values_of(pull_back_masked({&value, 1}, inputs, seed)), inputs);
    for (Value& slope : slopes) {
      if (slope.dtype() != value.dtype()) slope = cast(slope, value.dtype());
    }
    return flatten_all(slopes);
  };
  const Value rows = value.shape().element_count() == 1 ? row(std::array{Masked{ones_like(value)}})
                                                        : probe_columns(row, {&value, 1});
  Extents sizes = extents(value);
  sizes.push_back(extents(rows).back());
  return reshape(rows, sizes);
}

Value forward_jacobian(const Value& value, std::span<const Value> inputs, int axis) {
  const InternalNodes internal;
  return is_unrolled(total_size(inputs)) ? unrolled_jacobian(value, inputs, axis)
                                         : batched_jacobian(value, inputs, axis);
}

Value batched_jacobian(const Value& value, std::span<const Value> inputs, int axis) {
  const auto column = [&](std::span<const Masked> direction) {
    return or_zero(push_forward_masked({&value, 1}, inputs, direction)[0].value, value);
  };
  return probe_columns(column, inputs, axis);
}

Value cheapest_jacobian(const Value& value, std::span<const Value> inputs) {
  const InternalNodes internal;
  const Extent columns = total_size(inputs);
  const std::int64_t rows = value.shape().element_count();
  // A dynamic size is taken to be the larger one.
  const bool has_fewer_rows =
      rows != kDynamic && (columns.fixed == kDynamic || rows < columns.fixed);
  return rows == 1 || (has_fewer_rows && !is_unrolled(columns))
             ? reverse_jacobian(value, inputs)
             : forward_jacobian(value, inputs, value.shape().rank());
}

}  // namespace stitch::detail
