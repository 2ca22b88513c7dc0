#include "ops/src/shapes/piecewise.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/src/chunks.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/piecewise_kernels.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

void require_floating_pair(const Application& op) {
  if (!is_floating(op.dtype(0)) || op.dtype(0) != op.dtype(1))
    op.fail_type("the operands must have one floating-point type");
}

Type infer_from_vector(const Application& op) {
  op.require_inputs(2);
  require_floating_pair(op);
  if (op.shape(0).rank() != 1) op.fail_shape("the first operand must have one axis");
  return op.type(1);
}

constexpr std::string_view kPastTheCells = "a position is past the last cell of the table";

// Locating.

Type infer_locate(const Application& op) {
  constexpr std::int64_t kMostCells = 1 << 20;
  if (op.integer(0) < 1 || op.integer(0) > kMostCells) op.fail("an interval has 1 to 2^20 cells");
  return infer_from_vector(op);
}

Array evaluate_locate(const Evaluation& op) {
  const Array& x = op.input(1);
  if (op.input(0).size() < 2) op.fail_shape("there must be at least two knots");
  Array result = Array::uninitialized(x.shape(), x.dtype());
  const std::int64_t count = x.shape().element_count();
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    const Locator<T> locator(op.input(0).values<T>(), op.integer(0), count);
    const T* from = x.values<T>().data();
    T* to = result.mutable_values<T>().data();
    for_each_chunk(op.runtime, count, 10, [&](std::int64_t first, std::int64_t end) {
      locator.locate(from + first, to + first, end - first);
    });
  });
  return result;
}

// `x` with axes of size 1 after its own, up to that rank.
Value with_trailing_axes(Value x, int rank) {
  while (x.shape().rank() < rank) x = expand_dims(x, -1);
  return x;
}

// Where the entries of each table start, once a batch of them is flattened. 0 for a single one.
Value table_starts(const Extents& batch, const Value& table_size, int rank) {
  if (batch.empty()) return literal(table_size, 0);
  return with_trailing_axes(arange(table_size.graph(), batch[0]) * table_size, rank);
}

Extents batch_of(const Value& tables) {
  Extents batch = extents(tables);
  batch.pop_back();
  return batch;
}

// `knots` may have a batch axis, with which `x` then starts. So may the tables below.
Value locate_by_search(const Value& knots, const Value& x, std::int64_t cells) {
  const int rank = x.shape().rank();
  const Value lowest = with_trailing_axes(at(knots, 0, -1), rank);
  const Value highest = with_trailing_axes(at(knots, -1, -1), rank);
  const Value inside = clip(x, lowest, highest);
  const auto count_below = [&](bool with_equal) {
    return apply_op(kSearch, {knots, inside}, with_ints({with_equal}));
  };
  const Value interval = clip(select(inside < highest, count_below(true), count_below(false)) - 1,
                              0, size(knots, -1) - 2);
  const Value index = interval + table_starts(batch_of(knots), size(knots, -1), rank);
  const Value start = gather(flatten(knots), index);
  const Value length = gather(flatten(knots), index + 1) - start;
  const Value first = cast(interval * cells, x.dtype());
  const auto count = static_cast<double>(cells);
  const double below = x.dtype() == DType::kFloat64 ? kJustBelowOne<double> : kJustBelowOne<float>;
  return minimum(first + (inside - start) * (count / length), (first + count) * below);
}

// Reading, and its transpose.

struct InCell {
  Value first_entry;
  Value u;  // From the middle.
};

InCell in_cell(const Value& position, const Extents& batch, const Value& table_size) {
  const Value cell = floor(select(position > 0, position, 0));
  return {cast(cell, DType::kInt64) * kPiecewiseTerms +
              table_starts(batch, table_size, position.shape().rank()),
          position - cell - 0.5};
}

Value gathered_polynomials(const Value& table, const InCell& place) {
  const Value entries = table.shape().rank() == 1 ? table : flatten(table);
  Value total = gather(entries, place.first_entry + (kPiecewiseTerms - 1));
  for (int power = kPiecewiseTerms - 2; power >= 0; --power)
    total = total * place.u + gather(entries, place.first_entry + power);
  return total;
}

Value moments_by_scatters(const Value& weights, const Value& position, const Extents& batch,
                          const Value& table_size) {
  const auto [first_entry, u] = in_cell(position, batch, table_size);
  std::vector<Value> terms = {weights};
  std::vector<Value> entries = {first_entry};
  const Value factor = select(weights == 0 && !isfinite(u), 0, u);
  for (int power = 1; power < kPiecewiseTerms; ++power) {
    terms.push_back(terms.back() * factor);
    entries.push_back(first_entry + power);
  }
  if (batch.empty()) return scatter(stack(terms), stack(entries), table_size, 0);
  const Value all = extent_value(weights, batch[0]) * table_size;
  return reshape(scatter(stack(terms), stack(entries), all, 0), {batch[0], table_size});
}

Array evaluate_piecewise(const Evaluation& op) {
  const Array& positions = op.input(1);
  Array result = Array::uninitialized(positions.shape(), positions.dtype());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* table = op.input(0).values<T>().data();
    std::ranges::transform(positions.values<T>(), result.mutable_values<T>().begin(),
                           [&](T position) {
                             if (!has_cell(position, op.input(0).shape()[0]))
                               op.fail(kPastTheCells);
                             return piecewise_at(table, position);
                           });
  });
  return result;
}

constexpr std::string_view kOneWeightEach = "there must be a weight for each position";

Type infer_moments(const Application& op) {
  op.require_inputs(3);
  require_floating_pair(op);
  if (!compatible(op.shape(0), op.shape(1))) op.fail_shape(kOneWeightEach);
  return {op.dtype(0), shape_of(std::array{dim_of_operand(op, 2)})};
}

// Each task has a table of its own. Their number follows from the sizes, and so do the bits.
Array evaluate_moments(const Evaluation& op) {
  constexpr std::int64_t kLeastPerTask = 16384;
  constexpr std::int64_t kMostTasks = 64;
  constexpr std::int64_t kMostCells = 1 << 24;
  const std::int64_t size = size_of_operand(op, 2);
  const std::int64_t cells = size / kPiecewiseTerms;
  // Even float32 holds the number of each cell.
  if (cells < 1 || cells > kMostCells) op.fail_shape("the table must hold 1 to 2^24 cells");
  if (op.input(0).shape() != op.input(1).shape()) op.fail_shape(kOneWeightEach);
  const std::int64_t count = op.input(0).shape().element_count();
  const std::int64_t tasks =
      std::clamp<std::int64_t>(count / std::max(kLeastPerTask, 8 * size), 1, kMostTasks);
  std::vector<Array> tables(tasks);
  dispatch_floating(op.input(0).dtype(), [&]<class T>(T) {
    const auto add_share = [&](std::size_t task) {
      const std::int64_t first = count * static_cast<std::int64_t>(task) / tasks;
      const std::int64_t end = count * static_cast<std::int64_t>(task + 1) / tasks;
      tables[task] = Array::zeros({size}, op.input(0).dtype());
      const T* weights = op.input(0).values<T>().data() + first;
      const T* positions = op.input(1).values<T>().data() + first;
      T* table = tables[task].mutable_values<T>().data();
      if (!add_moments(weights, positions, end - first, cells, table)) op.fail(kPastTheCells);
    };
    tasks == 1 ? add_share(0) : op.runtime.parallel_for(tasks, add_share);
    const std::span<T> total = tables[0].mutable_values<T>();
    for (const Array& table : std::span(tables).subspan(1))
      std::ranges::transform(total, table.values<T>(), total.begin(), std::plus<>());
  });
  return std::move(tables[0]);
}

Value batch_from_vector(const BatchContext& op) {
  if (!op.is_batched[0]) return apply_op(*op.node().op, op.operands, op.node().attributes);
  const Value first = op.node().is(kLocate) ? stop_gradient(op.operands[0]) : op.operands[0];
  return without_piecewise_ops(op.node(), std::array{first, stop_gradient(op.batched(1))});
}

}  // namespace

const Primitive kLocate({
    .name = "locate",
    .infer = infer_locate,
    .evaluate = evaluate_locate,
    .batch = batch_from_vector,
    .differentiable_operands = 0,
});

const Primitive kPiecewise({
    .name = "piecewise",
    .infer = infer_from_vector,
    .evaluate = evaluate_piecewise,
    .jvp = linear_jvp,
    .transpose =
        [](const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
          return apply_op(kCellMoments, {cotangent, op.input(1), size(op.input(0), 0)});
        },
    .batch = batch_from_vector,
    .differentiable_operands = 1,
});

const Primitive kCellMoments({
    .name = "cell_moments",
    .infer = infer_moments,
    .evaluate = evaluate_moments,
    .jvp = linear_jvp,
    .transpose = [](const Operation& op, const Value& cotangent,
                    std::size_t /*operand*/) { return piecewise(cotangent, op.input(1)); },
    .batch =
        [](const BatchContext& op) {
          return moments_by_scatters(op.batched(0), stop_gradient(op.batched(1)), {op.batch_size},
                                     op.operands[2]);
        },
    .differentiable_operands = 1,
});

Value without_piecewise_ops(const Node& node, std::span<const Value> operands) {
  if (node.is(kLocate)) return locate_by_search(operands[0], operands[1], node.ints()[0]);
  if (node.is(kPiecewise)) {
    const Value& table = operands[0];
    return gathered_polynomials(table, in_cell(operands[1], batch_of(table), size(table, -1)));
  }
  return moments_by_scatters(operands[0], operands[1], {}, operands[2]);
}

Value locate(const Value& knots, const Value& x, int cells) {
  return apply_op(kLocate, {knots, x}, with_ints({cells}));
}

Value piecewise(const Value& table, const Value& position) {
  return apply_op(kPiecewise, {table, position});
}

Value piecewise_by_gathers(const Value& table, const Value& position) {
  const Value still = stop_gradient(position);
  const auto [first_entry, u] = in_cell(still, {}, size(table, 0));
  return gathered_polynomials(table, {first_entry, u + (position - still)});
}

}  // namespace stitch::detail
