#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "graph/src/arrays/array_access.h"
#include "ops/src/chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/indexed_rows.h"
#include "ops/src/shapes/scatter_into.h"
#include "ops/src/shapes/scatter_set.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

// Integers wrap around. The compiler vectorises the groups, whose length it knows.
template <class T>
void add_row(const T* __restrict terms, T* __restrict sums, std::int64_t length) {
  using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  constexpr std::int64_t kGroup = 8;
  std::int64_t start = 0;
  for (; start + kGroup <= length; start += kGroup) {
    for (std::int64_t i = 0; i < kGroup; ++i)
      sums[start + i] = T(Sum(sums[start + i]) + Sum(terms[start + i]));
  }
  for (; start < length; ++start) sums[start] = T(Sum(sums[start]) + Sum(terms[start]));
}

Type infer_gather(const Application& op) {
  op.require_inputs(2);
  require_indices(op);
  return {op.dtype(0), spliced(op.shape(0), op.axis(0), 1, dims_of(op.shape(1)))};
}

// In a table far beyond the caches each row is a wait for memory, so the waits are made to overlap:
// between threads, by asking for all rows' pages at once, and by asking for later rows early.
void gather_rows(const Evaluation& op, std::byte* to) {
  constexpr std::int64_t kRowsAhead = 4;
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kMostBytesAhead = 2048;
  const Array& table = op.input(0);
  const std::span<const std::int64_t> indices = op.input(1).values<std::int64_t>();
  const std::int64_t size = table.shape()[0];
  require_indices_inside(op, size);
  const std::size_t bytes = table.byte_count() / size;
  const auto row = [&](std::int64_t i) {
    return static_cast<const std::byte*>(table.data()) +
           (indices[i] < 0 ? indices[i] + size : indices[i]) * bytes;
  };
  for_each_chunk(op.runtime, std::ssize(indices), static_cast<double>(bytes),
                 [&](std::int64_t first, std::int64_t end) {
                   for (std::int64_t i = first; i < end; ++i) {
                     __builtin_prefetch(row(i), 0, 2);
                     __builtin_prefetch(row(i) + bytes - 1, 0, 2);
                   }
                   for (std::int64_t i = first; i < end; ++i) {
                     const std::byte* later = row(std::min(i + kRowsAhead, end - 1));
                     for (std::size_t at = 0; at < std::min(bytes, kMostBytesAhead);
                          at += kCacheLine)
                       __builtin_prefetch(later + at, 0, 2);
                     std::memcpy(to + i * bytes, row(i), bytes);
                   }
                 });
}

Array evaluate_gather(const Evaluation& op) {
  const Array& table = op.input(0);
  const auto axis = static_cast<int>(op.integer(0));
  Array result = Array::uninitialized(spliced(table.shape(), axis, 1, dims_of(op.input(1).shape())),
                                      table.dtype());
  if (axis == 0 && table.shape().rank() > 1 && table.size() > 0) {
    gather_rows(op, static_cast<std::byte*>(result.mutable_data()));
    return result;
  }
  dispatch(table.dtype(), [&]<class T>(T) {
    for_each_row(op, AxisSplit(table.shape(), axis),
                 [from = table.values<T>().data(), to = result.mutable_values<T>().data()](
                     std::int64_t entry, std::int64_t gathered, std::int64_t length) {
                   std::memcpy(to + gathered, from + entry, length * sizeof(T));
                 });
  });
  return result;
}

constexpr std::string_view kUpdatesMismatch = "the updates must have the axes of the indices";

bool holds_indices(const Shape& updates, const Shape& indices, std::int64_t axis) {
  return axis >= 0 && axis <= updates.rank() - indices.rank() &&
         compatible(shape_of(dims_of(updates).subspan(axis, indices.rank())), indices);
}

Type infer_scatter(const Application& op) {
  op.require_inputs(3);
  require_indices(op);
  if (op.dtype(0) == DType::kBool) op.fail_type("bool values do not add; convert with cast()");
  if (!holds_indices(op.shape(0), op.shape(1), op.integer(0))) op.fail_shape(kUpdatesMismatch);
  const std::array size = {dim_of_operand(op, 2)};
  const auto axis = static_cast<int>(op.integer(0));
  return {op.dtype(0), spliced(op.shape(0), axis, op.shape(1).rank(), size)};
}

Array with_updates_added(const Evaluation& op, const Array& updates, Array result) {
  dispatch(updates.dtype(), [&]<class T>(T) {
    for_each_row(op, AxisSplit(result.shape(), static_cast<int>(op.integer(0))),
                 [from = updates.values<T>().data(), to = result.mutable_values<T>().data()](
                     std::int64_t entry, std::int64_t gathered, std::int64_t length) {
                   add_row(from + gathered, to + entry, length);
                 });
  });
  return result;
}

Array evaluate_scatter(const Evaluation& op) {
  const Array& updates = op.input(0);
  const Shape& indices = op.input(1).shape();
  const auto axis = static_cast<int>(op.integer(0));
  if (!holds_indices(updates.shape(), indices, axis)) op.fail_shape(kUpdatesMismatch);
  const std::array size = {size_of_operand(op, 2)};
  return with_updates_added(
      op, updates,
      Array::zeros(spliced(updates.shape(), axis, indices.rank(), size), updates.dtype()));
}

Array evaluate_scatter_into(const Evaluation& op) {
  require_update_shape(op);
  return with_updates_added(op, op.input(2), op.take_first());
}

Value batch_gather(const BatchContext& op) {
  const auto axis = static_cast<int>(op.integer(0));
  const Value& indices = op.operands[1];
  if (!op.is_batched[1]) return gather(op.operands[0], indices, axis + 1);
  if (!op.is_batched[0]) return move_axis(gather(op.operands[0], indices, axis), axis, 0);

  const Value tables = move_axis(op.operands[0], 0, axis);
  const Value table_size = size(tables, axis + 1);
  Extents joined = extents(tables);
  joined.erase(joined.begin() + axis);
  joined[axis] = op.batch_size * table_size;
  const Value positions = joined_indices(indices, table_size, op.batch_size);
  return move_axis(gather(reshape(tables, joined), positions, axis), axis, 0);
}

Value batch_scatter(const BatchContext& op) {
  const auto axis = static_cast<int>(op.integer(0));
  const Value& table_size = op.operands[2];
  if (!op.is_batched[1]) return scatter(op.batched(0), op.operands[1], table_size, axis + 1);

  const Value positions = joined_indices(op.operands[1], table_size, op.batch_size);
  const Value joined =
      scatter(move_axis(op.batched(0), 0, axis), positions, op.batch_size * table_size, axis);
  Extents split = extents(joined);
  split[axis] = table_size;
  split.insert(split.begin() + axis, op.batch_size);
  return move_axis(reshape(joined, split), axis, 0);
}

// An index may repeat, so cotangents add up.
Value transpose_gather(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  const auto axis = static_cast<int>(op.integer(0));
  return scatter(cotangent, op.input(1), size(op.input(0), axis), axis);
}

Value transpose_scatter(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  return gather(cotangent, op.input(1), static_cast<int>(op.integer(0)));
}

}  // namespace

const Primitive kGather({
    .name = "gather",
    .role = Role::kMovement,
    .infer = infer_gather,
    .evaluate = evaluate_gather,
    .jvp = linear_jvp,
    .transpose = transpose_gather,
    .batch = batch_gather,
});

const Primitive kScatter({
    .name = "scatter",
    .role = Role::kMovement,
    .infer = infer_scatter,
    .evaluate = evaluate_scatter,
    .jvp = linear_jvp,
    .transpose = transpose_scatter,
    .batch = batch_scatter,
});

const Primitive kScatterInto({
    .name = "scatter_into",
    .infer = infer_update,
    .evaluate = evaluate_scatter_into,
    .updates_in_place = true,
});

Value scatter_into(const Value& table, const Value& indices, const Value& updates, int axis) {
  return apply_op(kScatterInto, {table, indices, updates}, with_ints({axis}));
}

Value scatter(const Value& updates, const Value& indices, const Value& axis_size, int axis) {
  return apply_op(kScatter, {updates, indices, axis_size}, with_ints({axis}));
}

}  // namespace detail

using namespace detail;

Value gather(const Operand& x, const Operand& indices, int axis) {
  const CallSite site(x);
  const Value& table = require_value("gather", x);
  return apply_op(kGather, {table, value_or_literal("gather", indices, table, DType::kInt64)},
                  with_ints({normalize_axis("gather", table, axis)}));
}

Value scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  const CallSite site(x);
  const Value& table = require_value("scatter_add", x);
  axis = normalize_axis("scatter_add", table, axis);
  const Value positions = value_or_literal("scatter_add", indices, table, DType::kInt64);
  const Value values = conform(value_or_literal("scatter_add", updates, table, table.dtype()),
                               gather(table, positions, axis));
  return table + scatter(values, positions, size(table, axis), axis);
}

}  // namespace stitch
