#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"
#include "executor/src/plan/views.h"
#include "graph/src/lists.h"
#include "ops/src/shapes/slice_range.h"

// Code for one point in space or one observation works on arrays of many rows and a few columns.
// Taking their columns apart, or summing them, would end a loop each time. So a column is computed
// from the columns of what it is made of. All then have one shape, and fuse.

namespace stitch::detail {
namespace {

constexpr std::int64_t kMostColumns = 4;
constexpr std::int64_t kFewestRows = 256;
// Bounds the recursion. Beyond it, a column is read from its array.
constexpr int kDeepestColumn = 48;

thread_local int column_depth = 0;

std::int64_t width_of(const Value& array) { return array.shape()[array.shape().rank() - 1]; }

bool has_many_rows(const Value& array) {
  const Shape& shape = array.shape();
  if (shape.rank() < 2 || width_of(array) < 1) return false;
  return !shape.is_static() || shape.element_count() >= kFewestRows * width_of(array);
}

bool is_on_last_axis(const Node& node) { return node.ints()[0] == node.shape().rank() - 1; }

// Of an operand that broadcasts.
Value column_of(const Value& array, std::int64_t column) {
  return array.shape().is_scalar() ? array : at(array, width_of(array) == 1 ? 0 : column, -1);
}

Value with_rows_of(const Value& column, const Value& array) {
  Extents sizes = extents(array);
  sizes.pop_back();
  return broadcast_to(column, sizes);
}

Value column_of_concatenation(const Node& node, std::int64_t column) {
  for (const Value& part : inputs_of(node)) {
    if (column < width_of(part)) return with_rows_of(at(part, column, -1), value_of(node));
    column -= width_of(part);
  }
  return {};
}

Value column_of_rearranged(const Node& node, std::int64_t column) {
  std::vector<std::int64_t> sources = node.attributes->ints;
  const Value operand = value_of(node.input(0));
  const std::int64_t last = sources.back();
  sources.pop_back();
  if (last == kNewAxis) return rearrange(operand, sources);
  if (last != operand.shape().rank() - 1) return {};
  return rearrange(at(operand, column, -1), sources);
}

// Empty if it is best read from the array.
Value computed_column(const Value& array, std::int64_t column) {
  const Node& node = node_of(array);
  const auto has_static_width = [](const Node* input) {
    return input->shape().is_scalar() || width_of(value_of(*input)) != kDynamic;
  };
  if (!node.is(kGather) && !std::ranges::all_of(node.inputs, has_static_width)) return {};
  if (node.op->role == Role::kElementwise) {
    // A value that is compared with its own maximum must not be computed again, to other bits.
    if (width_of(array) > kMostColumns || node.is(kEqual)) return {};
    const Values operands =
        transformed(inputs_of(node), [&](const Value& input) { return column_of(input, column); });
    return apply_op(*node.op, operands, node.attributes);
  }
  if (is_plain_broadcast(node)) return with_rows_of(column_of(input_of(array, 0), column), array);
  if (node.is(kRearrange)) return column_of_rearranged(node, column);
  if (node.is(kSlice) && is_on_last_axis(node)) {
    const SliceRange range(node.ints(), width_of(input_of(array, 0)));
    return at(input_of(array, 0), range.start + column * range.step, -1);
  }
  if (node.is(kConcatenate) && is_on_last_axis(node) && std::ssize(node.inputs) <= kFewestRows)
    return column_of_concatenation(node, column);
  // Copying a column of the table pays unless the table is the larger array.
  const Shape& table = node.inputs.empty() ? node.shape() : node.input(0).shape();
  if (node.is(kGather) && node.ints()[0] == 0 && table.rank() == 2 && table.is_static() &&
      (!array.shape().is_static() || table.element_count() <= array.shape().element_count())) {
    return gather(at(input_of(array, 0), column, -1), input_of(array, 1));
  }
  return {};
}

// Matches what `at` makes, and a dropped last axis of size 1.
Value take_column(const Value& value) {
  const Node& node = node_of(value);
  Value array = input_of(value, 0);
  const int rank = value.shape().rank();
  if (array.shape().rank() != rank + 1 || !has_many_rows(array) || width_of(array) != 1 ||
      !std::ranges::equal(node.ints(), std::views::iota(0, rank)) ||
      column_depth == kDeepestColumn) {
    return {};
  }
  std::int64_t column = 0;
  if (const Node& part = node_of(array); part.is(kSlice) && is_on_last_axis(part)) {
    array = input_of(array, 0);
    if (width_of(array) == kDynamic) return {};
    column = SliceRange(part.ints(), width_of(array)).start;
  }
  struct Deeper {
    Deeper() { ++column_depth; }
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { --column_depth; }
  } const deeper;
  return computed_column(array, column);
}

// Compensated, as other sums are, by Knuth's two-sum.
Value sum_columns(const Value& total) {
  const Node& node = node_of(total);
  const Value array = input_of(total, 0);
  if (node.ints().size() != 1 || node.ints()[0] != total.shape().rank() || !has_many_rows(array) ||
      width_of(array) > kMostColumns || !is_floating(total.dtype())) {
    return {};
  }
  Value partial = at(array, 0, -1);
  Value errors = literal(total, 0);
  for (std::int64_t column = 1; column < width_of(array); ++column) {
    const Value term = at(array, column, -1);
    const Value next = partial + term;
    const Value added = next - partial;
    errors += (partial - (next - added)) + (term - added);
    partial = next;
  }
  return width_of(array) <= 2 ? partial : select(errors == errors, partial + errors, partial);
}

// A sum over the rows, as that of the forces on a point is, goes into the loop of their columns.
Value sum_each_column(const Value& total) {
  const Node& node = node_of(total);
  const Value array = input_of(total, 0);
  if (node.ints().empty() || node.ints().back() == array.shape().rank() - 1 ||
      !has_many_rows(array) || width_of(array) > kMostColumns || width_of(array) < 2 ||
      node_of(array).op->role != Role::kElementwise) {
    return {};
  }
  Values columns;
  for (std::int64_t column = 0; column < width_of(array); ++column)
    columns.push_back(apply_op(kSum, {at(array, column, -1)}, node.attributes));
  return stack(columns, -1);
}

}  // namespace

std::span<const Rewrite> column_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"column", &kRearrange, take_column},
      Rewrite{"sum-of-columns", &kSum, sum_columns},
      Rewrite{"sum-by-columns", &kSum, sum_each_column},
  };
  return kRules;
}

}  // namespace stitch::detail
