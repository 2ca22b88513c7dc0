#include "ops/src/linear_algebra/matrices.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace detail {

bool is_square(const Shape& shape) {
  return shape.rank() >= 2 && compatible({row_count(shape)}, {column_count(shape)});
}

Value matrix_transpose(const Value& a) {
  return move_axis(a, a.shape().rank() - 1, a.shape().rank() - 2);
}

Value depth_below_diagonal(const Value& a) {
  return expand_dims(arange(a.graph(), size(a, -2)), 1) - arange(a.graph(), size(a, -1));
}

Extent merged_extent(const Value& sibling, std::span<const Extent> sizes) {
  if (sizes.size() == 1) return sizes[0];
  Extent product = 1;
  for (const Extent& size : sizes) {
    const bool is_static = product.computed.empty() && size.computed.empty();
    product = is_static ? Extent(product.fixed * size.fixed)
                        : Extent(extent_value(sibling, product) * extent_value(sibling, size));
  }
  return product;
}

Value require_square(std::string_view call, const Value& a) {
  if (!is_square(a.shape())) {
    throw ShapeError(fmt::format("{}: the last two axes of {} must be those of a square matrix{}",
                                 call, describe(node_of(a)), CallSite::suffix()));
  }
  return a;
}

}  // namespace detail

using namespace detail;

Value eye(const Graph& graph, const Extent& size, DType dtype, std::source_location where) {
  const CallSite site(where);
  const Value positions = arange(graph, size);
  return cast(expand_dims(positions, 1) == positions, dtype);
}

Value diagonal(const Operand& a) {
  const CallSite site(a);
  const Value matrices = require_square("diagonal", require_value("diagonal", a));
  Extents sizes = extents(matrices);
  sizes.pop_back();
  // With dynamic sizes, the reshape is what checks that the matrices are square.
  const Extent count = sizes.back();
  sizes.back() = merged_extent(matrices, std::array{count, count});
  const Value positions = arange(matrices.graph(), count) * (extent_value(matrices, count) + 1);
  return gather(reshape(matrices, sizes), positions, -1);
}

}  // namespace stitch
