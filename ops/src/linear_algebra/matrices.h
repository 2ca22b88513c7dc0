#pragma once

#include <stitch/ops/shapes.h>

#include "graph/src/apply.h"
#include "support/lapack/blocked.h"

// What ops on batches of matrices share.

namespace stitch::detail {

inline std::int64_t row_count(const Shape& shape) { return shape[shape.rank() - 2]; }
inline std::int64_t column_count(const Shape& shape) { return shape[shape.rank() - 1]; }
/// Without the last two axes.
inline Shape batch_shape(const Shape& shape) {
  return shape_of(dims_of(shape).first(shape.rank() - 2));
}
/// Whether it may be a batch of square matrices.
bool is_square(const Shape& shape);

/// Calls `function` with a zero of the C++ type of a floating-point `dtype`.
template <class F>
void dispatch_floating(DType dtype, const F& function) {
  if (dtype == DType::kFloat64) return function(double{});
  function(float{});
}

/// Blocked algorithms for matrices of that size, on the session's threads.
template <class T>
blas::Blocked<T> blocked(Runtime& runtime, std::int64_t size) {
  return {size, [&runtime](std::size_t count, const std::function<void(std::size_t)>& task) {
            runtime.check_cancelled();
            runtime.parallel_for(count, task);
          }};
}

/// Swaps the last two axes.
Value matrix_transpose(const Value& a);
/// Each element's row minus its column, for one of the square matrices of `a`.
Value depth_below_diagonal(const Value& a);
/// The product of the sizes.
Extent merged_extent(const Value& sibling, std::span<const Extent> sizes);
/// Throws ShapeError, naming `call`, unless it may be a batch of square matrices.
Value require_square(std::string_view call, const Value& a);

}  // namespace stitch::detail
