#pragma once

#include <stitch/ops/reductions.h>

#include <limits>

#include "graph/src/apply.h"

// What ops that reduce over axes share.

namespace stitch::detail {

/// Ascending, in [0, rank). Throws ShapeError for an axis that `x` lacks or that is listed twice.
std::vector<std::int64_t> resolve_axes(std::string_view call, const Value& x, const Axes& axes);
/// Puts the reduced `axes` back, with size 1.
Value restore_axes(const Value& reduced, std::span<const std::int64_t> axes);
/// Applies a primitive whose ints are the axes.
Value apply_reduction(const Primitive& op, const Operand& x, const Axes& axes, KeepDims keep);

Type infer_reduction(const Application& op);
Value batch_reduction(const BatchContext& op);

/// The operand of a reduction with the reduced axes last, so that each result has one run of it.
struct ReductionRuns {
  explicit ReductionRuns(const Evaluation& op);
  Array elements;
  Shape result_shape;
  std::size_t run_length = 1;
};

/// What max and min give for no elements.
template <class T>
constexpr T extremum_identity(bool is_max) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) return is_max ? -Limits::infinity() : Limits::infinity();
  return is_max ? Limits::lowest() : Limits::max();
}

}  // namespace stitch::detail
