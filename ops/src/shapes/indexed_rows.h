#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graph/src/arrays/array_access.h"
#include "graph/src/primitive.h"
#include "ops/src/shapes/strided.h"

// What gathers and scatters share. Operand 1 of each is the indices, and `ints[0]` the axis.

namespace stitch::detail {

/// `shape` with the `count` axes from `axis` on replaced by `dims`.
inline Shape spliced(const Shape& shape, int axis, int count, std::span<const Dim> dims) {
  const std::span<const Dim> old = dims_of(shape);
  std::array<Dim, std::size_t{2} * Shape::kMaxRank> result{};
  auto* end = std::copy(old.begin(), old.begin() + axis, result.begin());
  end = std::copy(dims.begin(), dims.end(), end);
  end = std::copy(old.begin() + axis + count, old.end(), end);
  return shape_of({result.begin(), end});
}

inline void require_indices(const Application& op) {
  if (op.dtype(1) != DType::kInt64) op.fail_type("indices must be int64; convert with cast()");
}

[[noreturn]] inline void fail_index(const Evaluation& op, std::int64_t index, std::int64_t size) {
  op.fail(fmt::format("index {} is outside an axis of size {}", index, size));
}

/// Calls move(position in the table, position in the gathered array, length) for each gathered row.
template <class Move>
void for_each_row(const Evaluation& op, const AxisSplit& table, Move move) {
  const std::span<const std::int64_t> indices = op.input(1).values<std::int64_t>();
  const auto wrapped = [&, size = table.size](std::int64_t index) {
    if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size)) [[likely]]
      return index;
    if (index < -size || index >= size) fail_index(op, index, size);
    return index + size;
  };
  std::int64_t gathered = 0;
  for (std::int64_t outer = 0; outer < table.outer; ++outer) {
    const std::int64_t base = outer * table.size;
    if (table.inner == 1) {
#pragma GCC unroll 4
      for (const std::int64_t index : indices) move(base + wrapped(index), gathered++, 1);
      continue;
    }
    for (const std::int64_t index : indices) {
      move((base + wrapped(index)) * table.inner, gathered++ * table.inner, table.inner);
    }
  }
}

inline void require_indices_inside(const Evaluation& op, std::int64_t size) {
  for (const std::int64_t index : op.input(1).values<std::int64_t>()) {
    if (index < -size || index >= size) fail_index(op, index, size);
  }
}

// These are for an op that takes a table, indices and updates, and gives the changed table.

inline constexpr std::string_view kNotTheGatheredShape =
    "the updates must have the shape of the entries that they replace";

inline Type infer_update(const Application& op) {
  op.require_inputs(3);
  require_indices(op);
  if (op.dtype(2) != op.dtype(0)) op.fail_type("the types differ; convert one with cast()");
  if (!compatible(op.shape(2), spliced(op.shape(0), op.axis(0), 1, dims_of(op.shape(1)))))
    op.fail_shape(kNotTheGatheredShape);
  return op.type(0);
}

inline void require_update_shape(const Evaluation& op) {
  const auto axis = static_cast<int>(op.integer(0));
  if (op.input(2).shape() != spliced(op.input(0).shape(), axis, 1, dims_of(op.input(1).shape())))
    op.fail_shape(kNotTheGatheredShape);
}

}  // namespace stitch::detail
