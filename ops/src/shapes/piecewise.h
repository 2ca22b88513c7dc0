#pragma once

#include <stitch/ops/piecewise.h>

#include "graph/src/primitive.h"

namespace stitch::detail {

extern const Primitive kLocate;     ///< Knots and values. ints: the cells in each interval.
extern const Primitive kPiecewise;  ///< Table and positions.
/// Its transpose: weights, positions, and the size of the table. For each cell, the sums of the
/// weights in it times each power.
extern const Primitive kCellMoments;

/// One of those three ops on `operands`, from searches, gathers and scatters. It stops no
/// derivative, since the planner takes no node that does.
Value without_piecewise_ops(const Node& node, std::span<const Value> operands);

template <class T>
bool has_cell(T position, std::int64_t table_size) {
  const std::int64_t cells = table_size / kPiecewiseTerms;
  return (position > 0 ? position : 0) < static_cast<T>(cells);
}

/// The position must have a cell.
template <class T>
T piecewise_at(const T* table, T position) {
  const auto cell = static_cast<std::int64_t>(position > 0 ? position : 0);
  const T* coefficients = table + cell * kPiecewiseTerms;
  const T u = position - static_cast<T>(cell) - T{0.5};
  T total = coefficients[kPiecewiseTerms - 1];
  for (int power = kPiecewiseTerms - 2; power >= 0; --power)
    total = total * u + coefficients[power];
  return total;
}

}  // namespace stitch::detail
