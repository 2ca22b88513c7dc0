#include <stitch/ops/arithmetic.h>
#include <stitch/ops/indexing.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "graph/src/reject.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"

namespace stitch {

using namespace detail;

namespace {

void require_int64_indices(std::string_view call, const Value& indices) {
  if (indices.dtype() != DType::kInt64) {
    reject<TypeError>("{}: indices must be int64, but got {}; convert with cast()", call,
                      describe(node_of(indices)));
  }
}

// Several index arrays, as one into the axes that they index, merged.
struct MergedIndex {
  MergedIndex(std::string_view call, const Operand& x, const ValueList& list, int first)
      : whole(require_value(call, x)), axis(normalize_axis(call, whole, first)) {
    const std::vector<Value>& indices = list.values();
    const auto count = static_cast<int>(indices.size());
    if (count == 0 || count > whole.shape().rank() - axis) {
      reject<ShapeError>("{}: {} takes 1 to {} arrays of indices from axis {} on, but got {}", call,
                         describe(node_of(whole)), whole.shape().rank() - axis, axis, count);
    }
    Shape common;
    for (const Value& index : indices) {
      require_int64_indices(call, index);
      if (!broadcast_into(common, index.shape())) {
        reject<ShapeError>("{}: the indices {} do not broadcast with others of shape {}", call,
                           describe(node_of(index)), to_string(common));
      }
    }
    table = merge_axes(whole, axis, count);
    positions = indices[0];
    if (count == 1) return;
    // Each is checked alone, as one beyond its axis could still be inside the merged one.
    positions = checked_indices(positions, size(whole, axis));
    for (int i = 1; i < count; ++i) {
      const Value length = size(whole, axis + i);
      positions = positions * length + checked_indices(indices[i], length);
    }
  }

  [[nodiscard]] Value split(const Value& merged) const {
    return table.is(whole) ? merged : reshape(merged, extents(whole));
  }

  Value whole;
  int axis;
  Value table;
  Value positions;
};

// Only the start may count from the end: a window does not wrap around.
Value window_indices(std::string_view call, const Value& table, const Operand& start,
                     const Extent& length, int axis) {
  const Value first = value_or_literal(call, start, table, DType::kInt64);
  require_int64_indices(call, first);
  if (!first.shape().is_scalar()) {
    reject<ShapeError>("{}: the start must be a scalar, but is {}; for many windows use vmap", call,
                       describe(node_of(first)));
  }
  if (table.shape()[axis] != kDynamic && length.fixed > table.shape()[axis]) {
    reject<ShapeError>("{}: {} entries do not fit axis {} of {}", call, length.fixed, axis,
                       describe(node_of(table)));
  }
  const Value count = size(table, axis);
  return select(first < 0 && first >= -count, first + count, first) + arange(table.graph(), length);
}

// An update as a concatenation, which fuses with the ops around it. Empty for a small window, which
// a scatter writes in place, and for one that is not known to lie inside, which a scatter checks.
Value with_fixed_window(const Value& table, const Value& entries, std::int64_t start, int axis) {
  constexpr std::int64_t kSmallPart = 8;
  const std::int64_t count = table.shape()[axis];
  const std::int64_t length = entries.shape()[axis];
  if (count == kDynamic || length == kDynamic || length <= 1 || length < count / kSmallPart)
    return {};
  if (start < 0) start += count;
  if (start < 0 || start > count - length || entries.dtype() != table.dtype()) return {};
  std::vector<Value> parts;
  if (start > 0) parts.push_back(slice(table, 0, start, axis));
  parts.push_back(conform(entries, slice(table, start, start + length, axis)));
  if (start + length < count) parts.push_back(slice(table, start + length, count, axis));
  return concatenate(parts, axis);
}

}  // namespace

Value gather_nd(const Operand& x, const ValueList& indices, int axis) {
  const CallSite site(x);
  const MergedIndex index("gather_nd", x, indices, axis);
  return gather(index.table, index.positions, index.axis);
}

Value scatter_set_nd(const Operand& x, const ValueList& indices, const Operand& updates, int axis) {
  const CallSite site(x);
  const MergedIndex index("scatter_set_nd", x, indices, axis);
  return index.split(scatter_set(index.table, index.positions, updates, index.axis));
}

Value scatter_add_nd(const Operand& x, const ValueList& indices, const Operand& updates, int axis) {
  const CallSite site(x);
  const MergedIndex index("scatter_add_nd", x, indices, axis);
  return index.split(scatter_add(index.table, index.positions, updates, index.axis));
}

Value take_along_axis(const Operand& x, const Operand& indices, int axis) {
  const CallSite site(x);
  const Value& table = require_value("take_along_axis", x);
  const Value& picks = require_value("take_along_axis", indices);
  axis = normalize_axis("take_along_axis", table, axis);
  const int rank = table.shape().rank();
  if (picks.shape().rank() != rank) {
    reject<ShapeError>("take_along_axis: the indices {} must have as many axes as {}",
                       describe(node_of(picks)), describe(node_of(table)));
  }
  std::vector<Value> all;
  for (int i = 0; i < rank; ++i) {
    std::vector<std::int64_t> along(rank, kNewAxis);
    along[i] = 0;
    all.push_back(i == axis ? picks : rearrange(arange(table.graph(), size(table, i)), along));
  }
  const MergedIndex index("take_along_axis", table, all, 0);
  return gather(index.table, index.positions);
}

Value dynamic_slice(const Operand& x, const Operand& start, std::int64_t length, int axis) {
  const CallSite site(x);
  const Value& table = require_value("dynamic_slice", x);
  axis = normalize_axis("dynamic_slice", table, axis);
  if (length < 0) reject<ShapeError>("dynamic_slice: the length is {}; give 0 or more", length);
  return gather(table, window_indices("dynamic_slice", table, start, length, axis), axis);
}

Value dynamic_update_slice(const Operand& x, const Operand& update, const Operand& start,
                           int axis) {
  constexpr std::string_view kCall = "dynamic_update_slice";
  const CallSite site(x);
  const Value& table = require_value(kCall, x);
  const Value& entries = require_value(kCall, update);
  axis = normalize_axis(kCall, table, axis);
  if (entries.shape().rank() != table.shape().rank()) {
    reject<ShapeError>("{}: the update {} must have as many axes as {}", kCall,
                       describe(node_of(entries)), describe(node_of(table)));
  }
  const Value indices = window_indices(kCall, table, start, extents(entries)[axis], axis);
  if (ValueAccess::is_number(start)) {
    const Value first = value_or_literal(kCall, start, table, DType::kInt64);
    Value joined = with_fixed_window(
        table, entries, node_of(first).attributes->array.values<std::int64_t>()[0], axis);
    if (!joined.empty()) return joined;
  }
  return set_entries(table, indices, entries, axis, true);
}

}  // namespace stitch
