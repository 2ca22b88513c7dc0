#include "ops/src/sparse/gram_blocks.h"

// Element k of the diagonal is 2 sum_rs M_rs J_rk J_sk. The longer of two rows is the outer one. It
// is spread out once, so that an entry of M costs only the length of the shorter.

namespace stitch::detail::sparse {
namespace {

std::vector<Index> row_lengths(const RowMatrix& matrix) {
  std::vector<Index> lengths(matrix.row_count());
  for (Index row = 0; row < lengths.size(); ++row) lengths[row] = matrix.columns(row).size();
  return lengths;
}

class GramDiagonal final : public AnalysisOf<GramDiagonal> {
 public:
  GramDiagonal(const Evaluation& op, const ProductKeys& keys)
      : middle_parts_(keys.left.size()),
        jacobian_(keys.jacobian_rows(op)),
        middle_(outer_rows(op, keys, jacobian_, row_lengths(jacobian_))),
        positions_(keys.parameter_count, kNoIndex) {
    value_shapes_ = keys.shapes;
    result_shape_ = {keys.parameter_count};
    std::vector<Index> targets(keys.left_bounds.keys, kNoIndex);
    for_each_entry(keys.left, [&](Index row, Index column, Index position) {
      if (row == column && row < keys.parameter_count) targets[position] = row;
    });
    direct_ = Scatter(keys.left, targets);
  }

  template <class T>
  void compute(Runtime& /*runtime*/, Parts values, T* result) {
    middle_.bind<T>(values.first(middle_parts_));
    jacobian_.bind<T>(values.subspan(middle_parts_));
    std::fill_n(result, positions_.size(), T{0});
    direct_.add(values, result);
    for (Index row = 0; row < middle_.row_count(); ++row) {
      if (!middle_.columns(row).empty()) add_row(row, result);
    }
    for (T& element : std::span(result, positions_.size())) element *= 2;
  }

 private:
  template <class T>
  void add_row(Index row, T* result) {
    Index position = 0;
    for (const Index column : jacobian_.columns(row)) positions_[column] = position++;
    const T* outer = jacobian_.values<T>(row);
    const T* factors = middle_.values<T>(row);
    for (const Index inner : middle_.columns(row)) {
      const T factor = *factors++;
      const T* value = jacobian_.values<T>(inner);
      for (const Index column : jacobian_.columns(inner)) {
        const Index match = positions_[column];
        if (match != kNoIndex) result[column] += outer[match] * (factor * *value);
        ++value;
      }
    }
    for (const Index column : jacobian_.columns(row)) positions_[column] = kNoIndex;
  }

  std::size_t middle_parts_;
  RowMatrix jacobian_;
  RowMatrix middle_;
  Scatter direct_;
  /// Of each column in the outer row.
  std::vector<Index> positions_;
};

}  // namespace

std::unique_ptr<Analysis> analyse_diagonal(const Evaluation& keys) {
  return std::make_unique<GramDiagonal>(keys, ProductKeys(keys, keys.inputs.size() - 1));
}

}  // namespace stitch::detail::sparse
