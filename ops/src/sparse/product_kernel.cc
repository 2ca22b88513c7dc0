#include <algorithm>
#include <ranges>

#include "ops/src/sparse/compressed.h"

// The product of two sparse matrices, row by row in a dense accumulator (Gustavson, ACM TOMS 4,
// 250, 1978).

namespace stitch::detail::sparse {
namespace {

RowMatrix pattern_rows(const Evaluation& op, Keys pattern, Index column_count) {
  if (std::ranges::adjacent_find(pattern, std::greater_equal()) != pattern.end() ||
      (!pattern.empty() && pattern[0] < 0)) {
    op.fail("the keys of a pattern must rise, and none may be negative");
  }
  if (checked_bounds(op, {&pattern, 1}).columns > column_count) {
    op.fail("the pattern has an entry outside the matrix");
  }
  return {op, {&pattern, 1}};
}

// The Jacobian is the identity, so that entries only move to their places.
class Merge final : public AnalysisOf<Merge> {
 public:
  Merge(const Evaluation& op, const ProductKeys& keys, Keys pattern) {
    value_shapes_ = keys.shapes;
    result_shape_ = {pattern.size()};
    const RowMatrix wanted = pattern_rows(op, pattern, keys.parameter_count);
    const Buckets<Listed> entries = entries_by_row(keys.left, keys.left_bounds.rows);
    std::vector<Index> targets(keys.left_bounds.keys, kNoIndex);
    std::vector<Index> places(wanted.column_count(), kNoIndex);
    for (Index row = 0; row < wanted.row_count(); ++row) {
      Index place = wanted.offset(row);
      for (const Index column : wanted.columns(row)) places[column] = place++;
      for (const auto [column, position] : entries[row]) {
        if (column < places.size()) targets[position] = places[column];
      }
      for (const Index column : wanted.columns(row)) places[column] = kNoIndex;
    }
    scatter_ = Scatter(keys.left, targets);
  }

  template <class T>
  void compute(Runtime& /*runtime*/, Parts values, T* result) {
    std::fill_n(result, result_shape_[0], T{0});
    scatter_.add(values, result);
  }

 private:
  Scatter scatter_;
};

class RowProduct final : public AnalysisOf<RowProduct> {
 public:
  RowProduct(const Evaluation& op, const ProductKeys& keys, Keys pattern)
      : left_parts_(keys.left.size()),
        left_(op, keys.left),
        jacobian_(keys.jacobian_rows(op)),
        pattern_(pattern_rows(op, pattern, keys.parameter_count)) {
    value_shapes_ = keys.shapes;
    result_shape_ = {pattern.size()};
    std::vector<double> cost_before(pattern_.row_count() + 1);
    for (Index row = 0; row < pattern_.row_count(); ++row) {
      std::size_t cost = pattern_.columns(row).size();
      for (const Index inner : left_.columns(row)) cost += 1 + jacobian_.columns(inner).size();
      cost_before[row + 1] = cost_before[row] + static_cast<double>(cost);
    }
    const Index tasks = task_count(cost_before.back(), keys.parameter_count);
    for (Index task = 0; task < tasks; ++task) {
      const auto first = std::ranges::lower_bound(cost_before, cost_before.back() * task / tasks);
      first_rows_.push_back(first - cost_before.begin());
    }
    first_rows_.push_back(pattern_.row_count());
    sums_ = Array::zeros({tasks, keys.parameter_count}, op.node.dtype());
  }

  template <class T>
  void compute(Runtime& runtime, Parts values, T* result) {
    left_.bind<T>(values.first(left_parts_));
    jacobian_.bind<T>(values.subspan(left_parts_));
    T* sums = sums_.mutable_values<T>().data();
    runtime.parallel_for(first_rows_.size() - 1, [&](std::size_t task) {
      for (Index row = first_rows_[task]; row < first_rows_[task + 1]; ++row) {
        compute_row(row, sums + task * jacobian_.column_count(), result + pattern_.offset(row));
      }
    });
  }

 private:
  // Sums outside the pattern are never read, and so never cleared.
  template <class T>
  void compute_row(Index row, T* sums, T* result) const {
    const std::span<const Index> wanted = pattern_.columns(row);
    if (wanted.empty()) return;
    for (const Index column : wanted) sums[column] = 0;
    const std::span<const Index> inner = left_.columns(row);
    for (std::size_t k = 0; k < inner.size(); ++k) {
      const std::span<const Index> columns = jacobian_.columns(inner[k]);
      if (columns.empty()) continue;
      const T factor = left_.values<T>(row)[k];
      const T* value = jacobian_.values<T>(inner[k]);
      for (const Index column : columns) sums[column] += factor * *value++;
    }
    for (const Index column : wanted) *result++ = sums[column];
  }

  std::size_t left_parts_;
  RowMatrix left_;
  RowMatrix jacobian_;
  RowMatrix pattern_;
  std::vector<Index> first_rows_;
  Array sums_;
};

}  // namespace

std::unique_ptr<Analysis> analyse_product(const Evaluation& keys) {
  const ProductKeys operands(keys, keys.inputs.size() - 2);
  const Keys pattern = keys.inputs.back()->values<std::int64_t>();
  if (operands.jacobian.empty()) return std::make_unique<Merge>(keys, operands, pattern);
  return std::make_unique<RowProduct>(keys, operands, pattern);
}

Array find_product_pattern(const Evaluation& op) {
  const ProductKeys keys(op, op.inputs.size() - 1);
  const RowMatrix jacobian = keys.jacobian_rows(op);
  const Buckets<Listed> left = entries_by_row(keys.left, keys.left_bounds.rows);
  PatternWriter writer(keys.parameter_count);
  for (Index row = 0; row < left.size(); ++row) {
    if (left[row].empty()) continue;
    op.runtime.check_cancelled();
    jacobian.for_each_column_of(left[row] | std::views::transform(&Listed::column),
                                [&](Index column) { writer.insert(column); });
    writer.end_row(op, row);
  }
  return writer.pattern();
}

}  // namespace stitch::detail::sparse
