#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/searching.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <bit>
#include <cmath>
#include <functional>

#include "graph/src/arrays/array_access.h"
#include "ops/src/chunks.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kTableMismatch = "each table needs its own leading entry of the values";

// The leading axes of the tables are a batch, which the values start with too.
bool has_table_axes(const Shape& tables, const Shape& values) {
  const int batch_rank = tables.rank() - 1;
  return batch_rank >= 0 && batch_rank <= values.rank() &&
         compatible(shape_of(dims_of(tables).first(batch_rank)),
                    shape_of(dims_of(values).first(batch_rank)));
}

Type infer_search(const Application& op) {
  op.require_inputs(2);
  std::ignore = op.integer(0);
  if (op.dtype(0) != op.dtype(1)) op.fail_type("the types differ; convert one with cast()");
  if (!has_table_axes(op.shape(0), op.shape(1))) op.fail_shape(kTableMismatch);
  return {DType::kInt64, op.shape(1)};
}

// Bisections whose steps do not branch on the data, which no processor could predict. Each step
// waits for a load, so several go side by side.
template <int kCount, class T, class Precedes>
void count_preceding(const T* table, std::int64_t size, const T* x, std::int64_t* out,
                     Precedes precedes) {
  std::array<std::int64_t, kCount> firsts{};
  for (std::int64_t left = size; left > 1; left -= left / 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      const std::int64_t middle = firsts[i] + left / 2;
      firsts[i] += left / 2 * precedes(table[middle], x[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i)
    out[i] = firsts[i] + (size > 0 && precedes(table[firsts[i]], x[i]));
}

template <class T>
void find_positions(const T* table, std::int64_t size, std::span<const T> x, bool is_right,
                    std::int64_t* out) {
  constexpr int kSideBySide = 8;
  const auto find_all = [&](auto precedes) {
    std::size_t i = 0;
    for (; i + kSideBySide <= x.size(); i += kSideBySide)
      count_preceding<kSideBySide>(table, size, &x[i], out + i, precedes);
    for (; i < x.size(); ++i) count_preceding<1>(table, size, &x[i], out + i, precedes);
  };
  if (is_right) {
    find_all(std::less_equal<T>());
  } else {
    find_all(std::less<T>());
  }
  // NaN comes after every number.
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (!std::isnan(static_cast<double>(x[i]))) continue;
    count_preceding<1>(table, size, &x[i], out + i,
                       [&](double entry, T) { return is_right || !std::isnan(entry); });
  }
}

Array evaluate_search(const Evaluation& op) {
  const Array& tables = op.input(0);
  const Array& values = op.input(1);
  if (!has_table_axes(tables.shape(), values.shape())) op.fail_shape(kTableMismatch);
  Array result = Array::uninitialized(values.shape(), DType::kInt64);
  const int batch_rank = tables.shape().rank() - 1;
  const std::int64_t size = tables.shape()[batch_rank];
  const std::int64_t per_table =
      shape_of(dims_of(values.shape()).subspan(batch_rank)).element_count();
  const bool is_right = op.integer(0) != 0;
  std::int64_t* out = result.mutable_values<std::int64_t>().data();
  dispatch(values.dtype(), [&]<class T>(T) {
    const T* entries = tables.values<T>().data();
    const T* x = values.values<T>().data();
    const double cost = 5.0 * std::bit_width(static_cast<std::uint64_t>(size));
    for_each_chunk(op.runtime, values.shape().element_count(), cost,
                   [&](std::int64_t first, std::int64_t end) {
                     while (first < end) {
                       const std::int64_t table = first / per_table;
                       const std::int64_t stop = std::min(end, (table + 1) * per_table);
                       find_positions(entries + table * size, size, std::span(x + first, x + stop),
                                      is_right, out + first);
                       first = stop;
                     }
                   });
  });
  return result;
}

Value batch_search(const BatchContext& op) {
  const bool is_shared = !op.is_batched[0] && op.input(0).shape().rank() == 1;
  return apply_op(*op.node().op, {is_shared ? op.operands[0] : op.batched(0), op.batched(1)},
                  op.node().attributes);
}

Type infer_nonzero(const Application& op) {
  op.require_inputs(1);
  if (op.dtype(0) != DType::kBool) op.fail_type("the condition must be bool, such as x > 0");
  return {DType::kInt64, shape_of(std::array{new_symbol()})};
}

Array evaluate_nonzero(const Evaluation& op) {
  const std::span<const bool> flags = op.input(0).values<bool>();
  const std::int64_t count = std::ranges::count(flags, true);
  Array result = Array::uninitialized({count}, DType::kInt64);
  std::int64_t* out = result.mutable_values<std::int64_t>().data();
  for (std::int64_t i = 0, found = 0; found < count; found += flags[i++]) out[found] = i;
  return result;
}

// The positions at which a condition holds. Their number would vary over a batch.
const Primitive kNonzero({.name = "nonzero", .infer = infer_nonzero, .evaluate = evaluate_nonzero});

const Value& require_vector(std::string_view call, const Operand& x) {
  const Value& value = require_value(call, x);
  if (value.shape().rank() != 1) {
    throw ShapeError(fmt::format("{}: {} must have one axis{}", call, describe(node_of(value)),
                                 CallSite::suffix()));
  }
  return value;
}

// `vector`, which must be as long as an axis of `x`. Dynamic sizes are compared in the run.
Value matching(std::string_view call, const Value& vector, const Value& x, int axis) {
  const std::int64_t length = vector.shape()[0];
  if (length != kDynamic && x.shape()[axis] != kDynamic && length != x.shape()[axis]) {
    throw ShapeError(fmt::format("{}: {} must be as long as axis {} of {}{}", call,
                                 describe(node_of(vector)), axis, describe(node_of(x)),
                                 CallSite::suffix()));
  }
  // Unlike a broadcast, a reshape does not stretch a size of 1.
  return reshape(vector, {extents(x)[axis]});
}

Value find_extremum(std::string_view call, const Primitive& reduction, const Value& x, int axis) {
  axis = normalize_axis(call, x, axis);
  const std::string problem = fmt::format("{}: there are no elements to choose from", call);
  if (x.shape()[axis] == 0) {
    throw ShapeError(fmt::format("{} in {}{}", problem, describe(node_of(x)), CallSite::suffix()));
  }
  const Value best = expand_dims(apply_op(reduction, {x}, with_ints({axis})), axis);
  std::vector<std::int64_t> along_axis(x.shape().rank(), kNewAxis);
  along_axis[axis] = 0;
  const Value count = size(x, axis);
  const Value positions = rearrange(arange(x.graph(), count), along_axis);
  Value first = min(select(x == best || isnan(x), positions, count), axis);
  return x.shape()[axis] == kDynamic ? after(first, {assert_that(count > 0, problem)}) : first;
}

// The check is a node of its own, so that it runs once for a table that does not change.
Value search(std::string_view call, const Value& sorted, const Value& x, Side side) {
  const Value descends = slice(sorted, 1, kEnd) < slice(sorted, 0, -1);
  const Value check =
      assert_that(!descends, fmt::format("{}: the table must ascend; sort it", call));
  return after(apply_op(kSearch, {sorted, x}, with_ints({side == Side::kRight})), {check});
}

}  // namespace

const Primitive kSearch({
    .name = "searchsorted",
    .infer = infer_search,
    .evaluate = evaluate_search,
    .batch = batch_search,
});

}  // namespace detail

using namespace detail;

Value argmax(const Operand& x, int axis) {
  const CallSite site(x);
  return find_extremum("argmax", kMax, require_value("argmax", x), axis);
}

Value argmin(const Operand& x, int axis) {
  const CallSite site(x);
  return find_extremum("argmin", kMin, require_value("argmin", x), axis);
}

Value argmax(const Operand& x) {
  const CallSite site(x);
  return argmax(flatten(x), 0);
}

Value argmin(const Operand& x) {
  const CallSite site(x);
  return argmin(flatten(x), 0);
}

Value searchsorted(const Operand& sorted, const Operand& x, Side side) {
  const CallSite site(sorted);
  const Value& table = require_vector("searchsorted", sorted);
  return search("searchsorted", table, value_or_literal("searchsorted", x, table, table.dtype()),
                side);
}

Value interp(const Operand& x, const Operand& knots, const Operand& heights) {
  const CallSite site(x);
  const auto [point, xs] = require_floating("interp", x, require_vector("interp", knots));
  const Value ys = matching("interp", require_vector("interp", heights), xs, 0);
  if (xs.shape()[0] == 0) throw ShapeError("interp: give at least one knot" + CallSite::suffix());

  const Value right =
      minimum(maximum(search("interp", xs, point, Side::kRight), 1), size(xs, 0) - 1);
  const Value left = maximum(right - 1, 0);
  const Value start = gather(xs, left);
  const Value stop = gather(xs, right);
  const Value low = gather(ys, left);
  const Value high = gather(ys, right);
  const Value between = low + (point - start) / (stop - start) * (high - low);
  const Value is_past_end = point > stop || (point == stop && start == stop);
  return select(point < start, low, select(is_past_end, high, between));
}

Value compress(const Operand& condition, const Operand& x, int axis) {
  const CallSite site(condition);
  const Value& value = require_value("compress", x);
  axis = normalize_axis("compress", value, axis);
  const Value flags = matching("compress", require_vector("compress", condition), value, axis);
  return gather(value, apply_op(kNonzero, {flags}), axis);
}

}  // namespace stitch
