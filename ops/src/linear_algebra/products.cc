#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "graph/src/reject.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"

namespace stitch {

using namespace detail;

namespace {

void require_offset(std::string_view call, std::int64_t offset) {
  constexpr std::int64_t kMaxOffset = std::int64_t{1} << 31;
  if (offset < -kMaxOffset || offset > kMaxOffset)
    reject<ShapeError>("{}: the offset is {}; give one within 2^31 of 0", call, offset);
}

Value offset_diagonal(const Value& a, std::int64_t offset) {
  const std::int64_t first_row = std::max<std::int64_t>(-offset, 0);
  const std::int64_t first_column = std::max<std::int64_t>(offset, 0);
  const std::int64_t rows = row_count(a.shape());
  const std::int64_t columns = column_count(a.shape());
  const Value width = size(a, -1);
  const Extent count =
      rows == kDynamic || columns == kDynamic
          ? Extent(maximum(minimum(size(a, -2) - first_row, width - first_column), 0))
          : Extent(std::max<std::int64_t>(std::min(rows - first_row, columns - first_column), 0));
  const Value positions =
      arange(a.graph(), count) * (width + 1) + (first_row * width + first_column);
  return gather(merge_axes(a, a.shape().rank() - 2, 2), positions, -1);
}

std::array<Value, 3> components(const Operand& operand) {
  Value x = require_value("cross", operand);
  Extents sizes = extents(x);
  if (sizes.empty() || (sizes.back().fixed != 3 && sizes.back().fixed != kDynamic))
    reject<ShapeError>("cross: the last axis of {} must have size 3", describe(node_of(x)));
  if (sizes.back().fixed == kDynamic) {
    // The reshape checks the size in each run.
    sizes.back() = 3;
    x = reshape(x, sizes);
  }
  return {at(x, 0, -1), at(x, 1, -1), at(x, 2, -1)};
}

}  // namespace

Value outer(const Operand& a, const Operand& b) {
  const CallSite site(a);
  return expand_dims(flatten(require_value("outer", a)), 1) * flatten(require_value("outer", b));
}

Value dot(const Operand& a, const Operand& b) {
  const CallSite site(a);
  if (ValueAccess::is_number(a) || ValueAccess::is_number(b)) return a * b;
  const Value& left = require_value("dot", a);
  Value right = require_value("dot", b);
  const int left_rank = left.shape().rank();
  const int right_rank = right.shape().rank();
  if (left_rank == 0 || right_rank == 0) return left * right;

  const int summed = std::max(right_rank - 2, 0);
  const std::int64_t depth = left.shape()[left_rank - 1];
  if (!compatible({depth}, {right.shape()[summed]})) {
    reject<ShapeError>("dot: the last axis of {} must have the size of axis {} of {}",
                       describe(node_of(left)), summed, describe(node_of(right)));
  }
  if (depth != right.shape()[summed]) {
    // A size of 1 must not stretch to a dynamic one, as it would in einsum.
    Extents sizes = extents(right);
    sizes[summed] = extents(left).back();
    right = reshape(right, sizes);
  }
  const std::string rows = std::string("abcdefg").substr(0, left_rank - 1);
  const std::string columns = std::string("hijklmn").substr(0, right_rank - 1);
  return einsum(
      fmt::format("{}z,{}->{}{}", rows, std::string(columns).insert(summed, "z"), rows, columns),
      {left, right});
}

Value cross(const Operand& a, const Operand& b) {
  const CallSite site(a);
  const std::array<Value, 3> u = components(a);
  const std::array<Value, 3> v = components(b);
  return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]},
               -1);
}

Value diag(const Operand& x, std::int64_t offset) {
  const CallSite site(x);
  const Value& value = require_value("diag", x);
  require_offset("diag", offset);
  if (value.shape().rank() == 2) return offset_diagonal(value, offset);
  if (value.shape().rank() != 1) {
    reject<ShapeError>("diag: {} must be a vector or a matrix; for a batch use vmap or diagonal()",
                       describe(node_of(value)));
  }
  const Value entries = offset == 0 ? value : pad(value, 0, std::abs(offset));
  const Value positions = arange(value.graph(), size(entries, 0));
  return select(positions - expand_dims(positions, 1) == offset,
                expand_dims(entries, offset > 0 ? 1 : 0), false);
}

Value trace(const Operand& a, std::int64_t offset) {
  const CallSite site(a);
  const Value& matrices = require_value("trace", a);
  require_offset("trace", offset);
  if (matrices.shape().rank() < 2)
    reject<ShapeError>("trace: {} must have at least two axes", describe(node_of(matrices)));
  return sum(offset_diagonal(matrices, offset), -1);
}

}  // namespace stitch
