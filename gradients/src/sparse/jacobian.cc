#include "gradients/src/sparse/jacobian.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

bool is_unrolled(const Extent& directions) {
  return directions.fixed > 0 && directions.fixed <= kMaxUnrolledDirections;
}

// For the stand-in of a batch of unit vectors.
Masked one_element_of(const Value& direction) { return {direction, direction != 0}; }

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

Value reverse_jacobian(const Value& value, std::span<const Value> inputs) {
  const bool is_single = value.shape().element_count() == 1;
  const std::array seed = {is_single ? ones_like(value) : apply_op(kStopGradient, {value})};
  const std::array row = {is_single ? Masked{seed[0]} : one_element_of(seed[0])};
  std::array rows = {
      flatten_all(or_zeros(values_of(pull_back_masked({&value, 1}, inputs, row)), inputs))};
  if (!is_single) rows[0] = vectorize(rows, seed, unit_batches(seed), total_size(seed))[0];
  Extents sizes = extents(value);
  sizes.push_back(extents(rows[0]).back());
  return reshape(cast(rows[0], value.dtype()), sizes);
}

}  // namespace

std::vector<Value> push_each_element(std::span<const Value> outputs,
                                     std::span<const Value> inputs) {
  std::vector<Value> direction;
  std::vector<Masked> tangents;
  for (const Value& input : inputs) {
    tangents.push_back(one_element_of(direction.emplace_back(apply_op(kStopGradient, {input}))));
  }
  const std::vector<Value> column =
      or_zeros(values_of(push_forward_masked(outputs, inputs, tangents)), outputs);
  return vectorize(column, direction, unit_batches(inputs), total_size(inputs));
}

Value forward_jacobian(const Value& value, std::span<const Value> inputs, int axis) {
  const InternalNodes internal;
  if (is_unrolled(total_size(inputs))) return unrolled_jacobian(value, inputs, axis);
  const Value columns = push_each_element({&value, 1}, inputs)[0];
  return axis == 0 ? columns : move_axis(columns, 0, axis);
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
