#include "ops/src/linear_algebra/unrolled.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "ops/src/linear_algebra/factorizations.h"
#include "support/lapack/blas.h"

// Rows and columns are vectors, and elements are vectors of one, so that they broadcast in a batch.

namespace stitch::detail {
namespace {

constexpr std::int64_t kLargestUnrolled = 8;
// Each choice of a pivot takes a select for each column that it might swap.
constexpr std::int64_t kLargestPivoted = 6;

bool has_few_rows(const Value& matrices, std::int64_t most) {
  const Shape& shape = matrices.shape();
  return shape.is_static() && row_count(shape) > 0 && row_count(shape) <= most;
}

Values lines_of(const Value& matrices, int axis) {
  Values lines;
  for (std::int64_t i = 0; i < matrices.shape()[matrices.shape().rank() + axis]; ++i)
    lines.push_back(at(matrices, i, axis));
  return lines;
}

Value entry_of(const Value& line, std::int64_t index) { return slice(line, index, index + 1, -1); }

Value from_columns(const Values& columns) { return matrix_transpose(stack(columns, -2)); }

void swap_lines_where(const Value& condition, Value& a, Value& b) {
  const Value first = select(condition, b, a);
  b = select(condition, a, b);
  a = first;
}

// A pivot never names an earlier line than its own.
void swap_with_pivot(Values& lines, std::int64_t line, const Value& pivot) {
  for (std::int64_t other = line + 1; other < std::ssize(lines); ++other)
    swap_lines_where(pivot == other, lines[line], lines[other]);
}

void substitute_rows(const Value& matrix, blas::TriangleForm form, Values& rows) {
  const Values lines = lines_of(matrix, form.is_transposed ? -1 : -2);
  const std::int64_t size = std::ssize(rows);
  Value is_singular = literal(matrix, 0, DType::kBool);
  for (std::int64_t i = 0; i < size; ++i) is_singular = is_singular || entry_of(lines[i], i) == 0;
  const auto in_turn = [&](std::int64_t step) {
    return form.is_lower != form.is_transposed ? step : size - 1 - step;
  };
  for (std::int64_t step = 0; step < size; ++step) {
    const std::int64_t i = in_turn(step);
    for (std::int64_t earlier = 0; earlier < step; ++earlier)
      rows[i] -= entry_of(lines[i], in_turn(earlier)) * rows[in_turn(earlier)];
    if (!form.has_unit_diagonal)
      rows[i] *= select(is_singular, kNan<double>, reciprocal(entry_of(lines[i], i)));
  }
}

}  // namespace

Values unrolled_cholesky(const Operation& op) {
  if (!has_few_rows(op.output, kLargestUnrolled)) return {};
  Values columns = lines_of(op.input(0), -1);
  const Value rows = arange(op.output.graph(), std::ssize(columns));
  Value is_definite = literal(rows, 1, DType::kBool);
  for (std::int64_t j = 0; j < std::ssize(columns); ++j) {
    for (std::int64_t k = 0; k < j; ++k) columns[j] -= columns[k] * entry_of(columns[k], j);
    const Value pivot = entry_of(columns[j], j);
    is_definite = is_definite && pivot > 0;
    const Value root = sqrt(pivot);
    columns[j] = select(rows > j, columns[j] * reciprocal(root), select(rows == j, root, 0));
  }
  for (Value& column : columns) column = select(is_definite, column, kNan<double>);
  return {from_columns(columns)};
}

Values unrolled_lu(const Operation& op) {
  const Value matrices = op.input(0);
  if (!has_few_rows(matrices, kLargestPivoted)) return {};
  Values columns = lines_of(matrices, -1);
  const std::int64_t size = std::ssize(columns);
  const Value rows = arange(matrices.graph(), size);
  const Value is_finite = expand_dims(all(isfinite(matrices), {-2, -1}), -1);
  Values pivots;
  for (std::int64_t i = 0; i < size; ++i) {
    Value largest = abs(entry_of(columns[i], i));
    Value pivot = index_literal(rows, i);
    for (std::int64_t j = i + 1; j < size; ++j) {
      const Value candidate = abs(entry_of(columns[j], i));
      pivot = select(candidate > largest, j, pivot);
      largest = select(candidate > largest, candidate, largest);
    }
    swap_with_pivot(columns, i, pivot);
    pivots.push_back(select(is_finite, pivot, i));
    const Value divisor = select(largest == 0, 1, entry_of(columns[i], i));
    for (std::int64_t j = i + 1; j < size; ++j) {
      const Value ratio = entry_of(columns[j], i) / divisor;
      columns[j] =
          select(rows > i, columns[j] - columns[i] * ratio, select(rows == i, ratio, columns[j]));
    }
  }
  for (Value& column : columns) column = select(is_finite, column, kNan<double>);
  return {from_columns(columns), concatenate(pivots, -1)};
}

Values unrolled_logdet(const Operation& op) {
  if (!has_few_rows(op.input(1), kLargestPivoted)) return {};
  const Values rows = lines_of(op.input(1), -2);
  Values entries;
  Value sign_of_product = literal(op.output, 1);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const Value own = sign(entries.emplace_back(entry_of(rows[i], i)));
    sign_of_product *= select(entry_of(op.input(2), i) == i, own, -own);
  }
  const Value total = sum(log(abs(concatenate(entries, -1))), -1);
  return {select(squeeze(sign_of_product, -1) > 0, total, kNan<double>)};
}

Values unrolled_triangular_solve(const Value& matrix, const Value& b, bool is_lower,
                                 bool is_transposed) {
  if (!has_few_rows(matrix, kLargestUnrolled) || !b.shape().is_static()) return {};
  Values rows = lines_of(b, -2);
  substitute_rows(matrix, {is_lower, is_transposed}, rows);
  return {stack(rows, -2)};
}

Values unrolled_lu_solve(const Value& factors, const Value& pivots, const Value& b,
                         bool is_transposed) {
  if (!has_few_rows(factors, kLargestPivoted) || !b.shape().is_static()) return {};
  Values rows = lines_of(b, -2);
  const blas::TriangleForm lower{.is_lower = true, .is_transposed = is_transposed};
  const blas::TriangleForm upper{false, is_transposed, true};
  if (is_transposed) {
    for (std::int64_t i = 0; i < std::ssize(rows); ++i)
      swap_with_pivot(rows, i, entry_of(pivots, i));
    substitute_rows(factors, upper, rows);
    substitute_rows(factors, lower, rows);
  } else {
    substitute_rows(factors, lower, rows);
    substitute_rows(factors, upper, rows);
    for (std::int64_t i = std::ssize(rows) - 1; i >= 0; --i)
      swap_with_pivot(rows, i, entry_of(pivots, i));
  }
  return {stack(rows, -2)};
}

}  // namespace stitch::detail
