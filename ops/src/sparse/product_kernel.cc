#include <algorithm>
#include <ranges>

#include "ops/src/sparse/pattern_writer.h"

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
    find_short_rows();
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
    single_values_ =
        Array::uninitialized({single_rows_.empty() ? 0 : jacobian_.row_count()}, op.node.dtype());
    sums_ = Array::zeros({tasks, keys.parameter_count}, op.node.dtype());
  }

  template <class T>
  void compute(Runtime& runtime, Parts values, T* result) {
    left_.bind<T>(values.first(left_parts_));
    jacobian_.bind<T>(values.subspan(left_parts_));
    T* singles = single_values_.mutable_values<T>().data();
    for (const Index inner : single_rows_) singles[inner] = *jacobian_.values<T>(inner);
    T* sums = sums_.mutable_values<T>().data();
    runtime.parallel_for(first_rows_.size() - 1, [&](std::size_t task) {
      for (Index row = first_rows_[task]; row < first_rows_[task + 1]; ++row) {
        T* own = result + pattern_.offset(row);
        if (first_targets_[row] == kNoIndex) {
          compute_row(row, sums + task * jacobian_.column_count(), own);
        } else {
          compute_short_row(row, singles, own);
        }
      }
    });
  }

 private:
  // A row that meets only rows of J with a single entry, as after an element-wise op, needs no
  // accumulator: each of its entries has one target. Rows with the same columns share the list.
  void find_short_rows() {
    first_targets_.resize(pattern_.row_count(), kNoIndex);
    std::vector<Index> places(jacobian_.column_count(), kNoIndex);
    std::vector<bool> is_single(left_.column_count());
    const auto is_same = [](std::span<const Index> a, std::span<const Index> b) {
      return a.data() == b.data() && a.size() == b.size();
    };
    const auto is_short = [&](Index inner) { return jacobian_.columns(inner).size() <= 1; };
    for (Index row = 0; row < pattern_.row_count(); ++row) {
      const std::span<const Index> wanted = pattern_.columns(row);
      const std::span<const Index> inners = left_.columns(row);
      if (wanted.empty() || inners.empty()) continue;
      if (row > 0 && is_same(wanted, pattern_.columns(row - 1)) &&
          is_same(inners, left_.columns(row - 1))) {
        first_targets_[row] = first_targets_[row - 1];
        continue;
      }
      if (!std::ranges::all_of(inners, is_short)) continue;
      first_targets_[row] = targets_.size();
      for (Index k = 0; k < wanted.size(); ++k) places[wanted[k]] = k;
      for (const Index inner : inners) {
        const std::span<const Index> column = jacobian_.columns(inner);
        targets_.push_back(column.empty() ? kNoIndex : places[column[0]]);
        if (!column.empty() && !is_single[inner]) single_rows_.push_back(inner);
        is_single[inner] = true;
      }
      for (const Index column : wanted) places[column] = kNoIndex;
    }
  }

  template <class T>
  void compute_short_row(Index row, const T* singles, T* result) const {
    std::fill_n(result, pattern_.columns(row).size(), T{0});
    const std::span<const Index> inners = left_.columns(row);
    const Index* targets = &targets_[first_targets_[row]];
    const T* factors = left_.values<T>(row);
#pragma GCC unroll 4
    for (const Index inner : inners) {
      if (*targets != kNoIndex) result[*targets] += *factors * singles[inner];
      ++targets;
      ++factors;
    }
  }

  // Sums outside the pattern are never read, and so never cleared.
  template <class T>
  void compute_row(Index row, T* sums, T* result) const {
    const std::span<const Index> wanted = pattern_.columns(row);
    if (wanted.empty()) return;
#pragma GCC unroll 4
    for (const Index column : wanted) sums[column] = 0;
    const std::span<const Index> inner = left_.columns(row);
    for (std::size_t k = 0; k < inner.size(); ++k) {
      const std::span<const Index> columns = jacobian_.columns(inner[k]);
      if (columns.empty()) continue;
      const T factor = left_.values<T>(row)[k];
      const T* value = jacobian_.values<T>(inner[k]);
#pragma GCC unroll 4
      for (const Index column : columns) sums[column] += factor * *value++;
    }
#pragma GCC unroll 4
    for (const Index column : wanted) *result++ = sums[column];
  }

  std::size_t left_parts_;
  RowMatrix left_;
  RowMatrix jacobian_;
  RowMatrix pattern_;
  std::vector<Index> first_rows_;
  Array sums_;
  /// Where the targets of each short row start, and kNoIndex for other rows.
  std::vector<Index> first_targets_;
  std::vector<Index> targets_;
  /// The rows of J that short rows meet, and their values by row.
  std::vector<Index> single_rows_;
  Array single_values_;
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
  double least = 0;
  double most = 0;
  for (Index row = 0; row < left.size(); ++row) {
    double longest = 0;
    for (const Listed& entry : left[row]) {
      const auto length = static_cast<double>(jacobian.columns(entry.column).size());
      longest = std::max(longest, length);
      most += length;
    }
    least += longest;
  }
  const auto fill = [&](Index row, PatternWriter& writer) {
    jacobian.for_each_column_of(left[row] | std::views::transform(&Listed::column),
                                [&](Index column) { writer.insert(column); });
  };
  return PatternWriter::collect(op, left.size(), keys.parameter_count, least, most, fill);
}

}  // namespace stitch::detail::sparse
