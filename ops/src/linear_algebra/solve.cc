#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include "ops/src/elementwise/elementwise.h"
#include "ops/src/linear_algebra/factorizations.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/unrolled.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

// Stored graphs hold these numbers.
enum class Form : std::uint8_t { kLower = 0, kUpper = 1, kFactored = 2 };

constexpr std::string_view kRowsMismatch =
    "the right-hand side must have the matrix's rows and leading axes";
// Fixed, so that the bits do not depend on the threads.
constexpr std::int64_t kColumnsPerTask = 128;
constexpr std::int64_t kFewTasks = 64;

// A matrix, as solving needs it.
struct System {
  static System of(const Node& node) {
    std::vector<Value> operands = inputs_of(node);
    operands.erase(operands.begin());
    return {std::move(operands), static_cast<Form>(node.ints()[0]), node.ints()[1] != 0};
  }

  [[nodiscard]] Value solve(const Value& b) const;
  // For a `b` with more leading axes than the matrix. They become more columns.
  [[nodiscard]] Value solve_many(const Value& b) const;

  // Which elements of the matrix are read. Empty for all.
  [[nodiscard]] Value is_read() const {
    if (form == Form::kFactored) return {};
    const Value depth = depth_below_diagonal(operands[0]);
    return form == Form::kLower ? depth >= 0 : depth <= 0;
  }

  // Zeroes what is not read.
  [[nodiscard]] Value masked(const Value& change) const {
    return form == Form::kFactored ? change : select(is_read(), change, 0);
  }

  std::vector<Value> operands;
  Form form;
  bool is_transposed = false;
};

bool has_rows_of(const Shape& b, const Shape& a) {
  const auto without_columns = [](const Shape& shape) {
    return shape_of(dims_of(shape).first(shape.rank() - 1));
  };
  return b.rank() == a.rank() && compatible(without_columns(b), without_columns(a));
}

Type infer_solve(const Application& op) {
  const Type matrices = infer_square(op, 1);
  std::ignore = op.integer(1);
  if (op.integer(0) < 0 || op.integer(0) > static_cast<int>(Form::kFactored))
    op.fail("there is no such form");
  if (static_cast<Form>(op.integer(0)) == Form::kFactored) {
    require_lu_factors(op, 2);
  } else {
    op.require_inputs(2);
  }
  if (op.dtype(0) != matrices.dtype) op.fail_type("the types differ; convert one with cast()");
  if (!has_rows_of(op.shape(0), matrices.shape)) op.fail_shape(kRowsMismatch);
  return {.is_tuple = true, .elements = {op.type(0)}};
}

// Some columns of one right-hand side.
template <class T>
struct Columns {
  void solve(const T* matrix, blas::TriangleForm form) const {
    kernels.solve({{matrix, rows, form.is_transposed},
                   rows,
                   form.is_lower != form.is_transposed,
                   form.has_unit_diagonal},
                  {data, stride, count});
  }

  void swap_rows(const std::int64_t* pivots, bool is_undoing) const {
    for (std::int64_t i = 0; i < rows; ++i) {
      const std::int64_t row = is_undoing ? rows - 1 - i : i;
      if (pivots[row] != row)
        std::swap_ranges(data + row * stride, data + row * stride + count,
                         data + pivots[row] * stride);
    }
  }

  const blas::Blocked<T>& kernels;
  T* data;
  std::int64_t rows;
  std::int64_t count;
  std::int64_t stride;
};

template <class T>
void solve_in_place(const Columns<T>& b, const T* matrix, const std::int64_t* pivots, Form form,
                    bool is_transposed) {
  bool is_singular = false;
  for (std::int64_t i = 0; i < b.rows; ++i)
    is_singular = is_singular || matrix[i * b.rows + i] == 0;
  if (is_singular) {
    for (std::int64_t row = 0; row < b.rows; ++row)
      std::fill_n(b.data + row * b.stride, b.count, kNan<T>);
  } else if (form != Form::kFactored) {
    b.solve(matrix, {form == Form::kLower, is_transposed});
  } else if (is_transposed) {
    b.swap_rows(pivots, false);
    b.solve(matrix, {.is_lower = false, .is_transposed = true, .has_unit_diagonal = true});
    b.solve(matrix, {.is_lower = true, .is_transposed = true});
  } else {
    b.solve(matrix, {.is_lower = true, .is_transposed = false});
    b.solve(matrix, {.is_lower = false, .is_transposed = false, .has_unit_diagonal = true});
    b.swap_rows(pivots, true);
  }
}

std::vector<Array> evaluate_solve(const Evaluation& op) {
  const auto form = static_cast<Form>(op.integer(0));
  const std::size_t read = form == Form::kFactored ? 2 : 1;
  const SquareBatch batch(op, read);
  Array result = op.input(0);
  if (!has_rows_of(result.shape(), op.input(read).shape())) op.fail_shape(kRowsMismatch);
  const std::int64_t width = column_count(result.shape());
  if (width > blas::kMaxSize) op.fail_shape("the right-hand side has more than 2^31 - 1 columns");
  if (result.size() == 0) return {result};

  const std::int64_t* pivots = form == Form::kFactored ? checked_pivots(op, 3) : nullptr;
  const std::int64_t size = batch.size;
  const std::int64_t blocks = (width + kColumnsPerTask - 1) / kColumnsPerTask;
  const auto cost = static_cast<double>(size * size * std::min(width, kColumnsPerTask) + 500);
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* matrices = op.input(read).values<T>().data();
    T* out = result.mutable_values<T>().data();
    // With few problems, threads share the rows of each as well.
    const blas::Blocked<T> kernels =
        batch.count * blocks < kFewTasks ? blocked<T>(op.runtime, size) : blas::Blocked<T>{size};
    for_each_chunk(
        op.runtime, batch.count * blocks, cost, [&](std::int64_t first, std::int64_t end) {
          for (std::int64_t i = first; i < end; ++i) {
            const std::int64_t row = i / blocks * size;
            const std::int64_t column = i % blocks * kColumnsPerTask;
            const Columns<T> b{kernels, out + row * width + column, size,
                               std::min(kColumnsPerTask, width - column), width};
            solve_in_place(b, matrices + row * size, pivots == nullptr ? nullptr : pivots + row,
                           form, op.integer(1) != 0);
          }
        });
  });
  return {result};
}

// A dx = db - dA x.
std::vector<Value> solve_jvp(const JvpContext& op) {
  const System system = System::of(op.node());
  Value change = op.tangents[0];
  if (!op.tangents[1].empty()) {
    const Value moved =
        matrix_product(system.masked(op.tangents[1]), element(op.output, 0), system.is_transposed);
    change = change.empty() ? -moved : change - moved;
  }
  return {system.solve(change)};
}

// Each column of each matrix is a problem of its own, and is used if any of its rows is.
std::vector<Masked> solve_vjp(const VjpContext& op) {
  Value is_used = op.masked_cotangents[0].is_live;
  if (!is_used.empty()) {
    is_used = is_used.shape().rank() < 2 ? expand_dims(flatten(is_used), 0)
                                         : any(is_used, -2, KeepDims::kYes);
  }
  const auto used = [&](const Value& columns) {
    return is_used.empty() ? columns : select(is_used, columns, 0);
  };
  System adjoint = System::of(op.node());
  adjoint.is_transposed = !adjoint.is_transposed;
  std::vector<Masked> cotangents(op.is_wanted.size());
  const Value of_b = used(adjoint.solve(op.cotangents[0]));
  cotangents[0] = {of_b, is_used};
  if (op.is_wanted[1]) {
    const Value x = used(element(op.output, 0));
    Value is_live = adjoint.is_read();
    if (!is_used.empty()) {
      const Value has_column = any(is_used, -1, KeepDims::kYes);
      is_live = is_live.empty() ? has_column : is_live && has_column;
    }
    cotangents[1] = {adjoint.masked(adjoint.is_transposed ? -matrix_product(of_b, x, false, true)
                                                          : -matrix_product(x, of_b, false, true)),
                     is_live};
  }
  return cotangents;
}

std::vector<Value> batch_solve(const BatchContext& op) {
  System system = System::of(op.node());
  const bool is_shared = std::count(op.is_batched.begin() + 1, op.is_batched.end(), true) == 0;
  for (std::size_t i = 1; i < op.operands.size(); ++i)
    system.operands[i - 1] = is_shared ? op.operands[i] : op.batched(i);
  return {system.solve_many(op.batched(0))};
}

// Operands: b, the matrices, and if they are factored their factors and pivots. ints: the Form, and
// whether the matrices are transposed. It gives a tuple of one, as only those have a vjp rule, and
// it is linear in b but not in the matrices.
const Primitive kSolve({
    .name = "solve",
    .infer = infer_solve,
    .unrolled =
        [](const Operation& op) {
          const System system = System::of(op.node());
          return system.form == Form::kFactored
                     ? unrolled_lu_solve(op.input(2), op.input(3), op.input(0),
                                         system.is_transposed)
                     : unrolled_triangular_solve(op.input(1), op.input(0),
                                                 system.form == Form::kLower, system.is_transposed);
        },
    .differentiable_operands = 2,
    .maps_over_matrices = true,
    .tuple = {.evaluate = evaluate_solve,
              .jvp = solve_jvp,
              .masked_vjp = solve_vjp,
              .batch = batch_solve,
              .linear_operand = 0},
});

Value System::solve(const Value& b) const {
  std::vector<Value> all = {b};
  all.insert(all.end(), operands.begin(), operands.end());
  return element(apply_op(kSolve, all, with_ints({static_cast<int>(form), is_transposed})), 0);
}

Value System::solve_many(const Value& b) const {
  const int rank = b.shape().rank();
  if (rank == operands[0].shape().rank()) return solve(b);
  const Value moved = move_axis(b, 0, rank - 2);
  const Extents split = extents(moved);
  Extents merged(split.begin(), split.end() - 2);
  merged.push_back(merged_extent(b, std::span(split).last(2)));
  return move_axis(reshape(solve_many(reshape(moved, merged)), split), rank - 2, 0);
}

// Stretches the `count` leading axes of `x`, and any that it lacks, as those of `other` ask.
Value stretched(const Value& x, int count, const Extents& other) {
  Extents sizes = extents(x);
  const auto wanted = static_cast<int>(other.size());
  for (int i = 1; i <= std::min(count, wanted); ++i) {
    if (x.shape()[count - i] == 1) sizes[count - i] = other[wanted - i];
  }
  if (wanted > count) sizes.insert(sizes.begin(), other.begin(), other.end() - count);
  return broadcast_to(x, sizes);
}

Extents leading_extents(const Value& matrices, std::size_t at_most) {
  const Extents all = extents(matrices);
  return {all.end() - 2 - static_cast<int>(std::min(all.size() - 2, at_most)), all.end() - 2};
}

Value solve_broadcasting(std::string_view call, const Operand& a, const Operand& b, Form form) {
  const CallSite site(a);
  const Value matrices = require_square(call, require_floating(call, a));
  const Value& given = require_floating(call, b);
  const bool is_vector = given.shape().rank() == 1;
  const Value columns = is_vector ? expand_dims(given, 1) : given;
  Shape leading = batch_shape(matrices.shape());
  const int count = leading.rank();
  if (given.shape().is_scalar() ||
      !compatible({row_count(columns.shape())}, {row_count(matrices.shape())}) ||
      !broadcast_into(leading, batch_shape(columns.shape()))) {
    throw ShapeError(fmt::format("{}: {}; got {} and {}{}", call, kRowsMismatch,
                                 describe(node_of(matrices)), describe(node_of(given)),
                                 CallSite::suffix()));
  }

  System system{form == Form::kFactored ? with_lu_factors(matrices) : std::vector{matrices}, form};
  for (Value& operand : system.operands)
    operand = stretched(operand, count, leading_extents(columns, count));
  const Value x = system.solve_many(
      stretched(columns, columns.shape().rank() - 2, leading_extents(matrices, count)));
  return is_vector ? squeeze(x, -1) : x;
}

}  // namespace

Value lu_solve(std::span<const Value> factored, const Value& b, bool is_transposed) {
  return System{{factored.begin(), factored.end()}, Form::kFactored, is_transposed}.solve(b);
}

}  // namespace detail

using namespace detail;

Value solve(const Operand& a, const Operand& b) {
  return solve_broadcasting("solve", a, b, Form::kFactored);
}

Value triangular_solve(const Operand& a, const Operand& b, Triangle triangle) {
  return solve_broadcasting("triangular_solve", a, b,
                            triangle == Triangle::kLower ? Form::kLower : Form::kUpper);
}

}  // namespace stitch
