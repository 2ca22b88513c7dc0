#include "ops/src/shapes/scatter_set.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/indexing.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "graph/src/arrays/array_access.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/indexed_rows.h"

namespace stitch {
namespace detail {
namespace {

Array evaluate_scatter_set(const Evaluation& op) {
  require_update_shape(op);
  Array result = op.take_first();
  const AxisSplit table(result.shape(), static_cast<int>(op.integer(0)));
  if (op.input(2).size() == 0) {
    require_indices_inside(op, table.size);
    return result;
  }
  dispatch(result.dtype(), [&]<class T>(T) {
    for_each_row(op, table,
                 [from = op.input(2).values<T>().data(), to = result.mutable_values<T>().data()](
                     std::int64_t entry, std::int64_t gathered, std::int64_t length) {
                   std::memcpy(to + entry, from + gathered, length * sizeof(T));
                 });
  });
  return result;
}

bool has_distinct_indices(const Node& node) {
  return node.ints().size() > 1 || node.input(1).shape().element_count() == 1;
}

// 0, 1, ... in the shape of the indices.
Value write_order(const Value& indices) {
  return reshape(arange(indices.graph(), size(indices)), extents(indices));
}

// Which updates no later one replaces. It broadcasts with them, and is empty if all last.
Value lasting_updates(const Operation& op) {
  if (has_distinct_indices(op.node())) return {};
  const auto axis = static_cast<int>(op.integer(0));
  const Value indices = op.input(1);
  const Value order = write_order(indices);
  const Value blank = broadcast_to(index_literal(indices, 0), {size(op.input(0), axis)});
  Value is_last = gather(set_entries(blank, indices, order, 0), indices) == order;
  for (int i = axis + 1; i < op.output.shape().rank(); ++i) is_last = expand_dims(is_last, -1);
  return is_last;
}

// The op itself, on other tables and updates.
Value set_like(const Operation& op, const Value& table, const Value& updates) {
  return apply_op(kScatterSet,
                  {conform(table, op.input(0)), op.input(1), conform(updates, op.input(2))},
                  op.node().attributes);
}

std::vector<Masked> scatter_set_jvp(const JvpContext& op) {
  const Masked& table = op.masked_tangents[0];
  const Masked& updates = op.masked_tangents[2];
  const auto value = [&](const Masked& part, std::size_t operand) {
    return part.value.empty() ? zero_like(op.input(operand)) : part.value;
  };
  const auto is_whole = [](const Masked& part) {
    return !part.value.empty() && part.is_live.empty();
  };
  const auto mask = [&](const Masked& part) {
    return part.is_live.empty() ? literal(op.output, is_whole(part) ? 1 : 0, DType::kBool)
                                : part.is_live;
  };
  Masked tangent{set_like(op, value(table, 0), value(updates, 2))};
  if (!is_whole(table) || !is_whole(updates))
    tangent.is_live = set_like(op, mask(table), mask(updates));
  return {tangent};
}

// What is overwritten is dead, in the table and among the updates.
std::vector<Masked> scatter_set_vjp(const VjpContext& op) {
  const auto& [cotangent, is_live] = op.masked_cotangents[0];
  const auto axis = static_cast<int>(op.integer(0));
  std::vector<Masked> terms(3);
  if (op.is_wanted[0]) {
    terms[0].value = set_like(op, cotangent, literal(cotangent, 0));
    if (op.wants_mask[0]) {
      terms[0].is_live =
          set_like(op, is_live.empty() ? literal(cotangent, 1, DType::kBool) : is_live,
                   literal(cotangent, 0, DType::kBool));
    }
  }
  if (op.is_wanted[2]) {
    const auto gathered = [&](const Value& x) {
      return conform(gather(conform(x, op.output), op.input(1), axis), op.input(2));
    };
    Value is_used = lasting_updates(op);
    terms[2].value = gathered(cotangent);
    if (!is_used.empty()) terms[2].value = select(is_used, terms[2].value, 0);
    if (!is_live.empty() && op.wants_mask[2]) {
      const Value is_read = is_live.shape().is_scalar() ? is_live : gathered(is_live);
      is_used = is_used.empty() ? is_read : is_used && is_read;
    }
    terms[2].is_live = is_used;
  }
  return terms;
}

Value batch_scatter_set(const BatchContext& op) {
  const auto axis = static_cast<int>(op.integer(0));
  const bool are_distinct = has_distinct_indices(op.node());
  const Value& indices = op.operands[1];
  if (!op.is_batched[1])
    return set_entries(op.batched(0), indices, op.batched(2), axis + 1, are_distinct);

  // The tables of the batch are laid end to end.
  const Value tables = move_axis(op.batched(0), 0, axis);
  const Value table_size = size(tables, axis + 1);
  const Value joined =
      set_entries(merge_axes(tables, axis, 2), joined_indices(indices, table_size, op.batch_size),
                  move_axis(op.batched(2), 0, axis), axis, are_distinct);
  return move_axis(reshape(joined, extents(tables)), axis, 0);
}

}  // namespace

const Primitive kScatterSet({
    .name = "scatter_set",
    .infer = infer_update,
    .evaluate = evaluate_scatter_set,
    .batch = batch_scatter_set,
    .updates_in_place = true,
    .tuple = {.masked_jvp = scatter_set_jvp, .masked_vjp = scatter_set_vjp},
});

Value set_entries(const Value& table, const Value& indices, const Value& updates, int axis,
                  bool are_distinct) {
  return apply_op(kScatterSet, {table, indices, conform(updates, gather(table, indices, axis))},
                  are_distinct ? with_ints({axis, 1}) : with_ints({axis}));
}

Value set_by_gathering(const Value& table, const Value& indices, const Value& updates, int axis) {
  const Value count = size(table, axis);
  const Value sources =
      set_entries(arange(table.graph(), count), indices, count + write_order(indices), 0);
  return gather(concatenate({table, merge_axes(updates, axis, indices.shape().rank())}, axis),
                sources, axis);
}

Value merge_axes(const Value& x, int axis, int count) {
  if (count == 1) return x;
  Extents sizes = extents(x);
  const Extent merged = merged_extent(x, std::span(sizes).subspan(axis, count));
  sizes.insert(sizes.erase(sizes.begin() + axis, sizes.begin() + axis + count), merged);
  return reshape(x, sizes);
}

Value checked_indices(const Value& indices, const Value& axis_size) {
  return gather(arange(indices.graph(), axis_size), indices);
}

Value joined_indices(const Value& indices, const Value& table_size, const Value& batch_size) {
  std::vector<std::int64_t> along_batch(indices.shape().rank(), kNewAxis);
  along_batch[0] = 0;
  const Value starts = rearrange(arange(indices.graph(), batch_size) * table_size, along_batch);
  return starts + checked_indices(indices, table_size);
}

}  // namespace detail

using namespace detail;

Value scatter_set(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  const CallSite site(x);
  const Value& table = require_value("scatter_set", x);
  return set_entries(table, value_or_literal("scatter_set", indices, table, DType::kInt64),
                     value_or_literal("scatter_set", updates, table, table.dtype()),
                     normalize_axis("scatter_set", table, axis));
}

}  // namespace stitch
