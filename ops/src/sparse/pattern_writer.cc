#include "ops/src/sparse/pattern_writer.h"

#include <algorithm>

namespace stitch::detail::sparse {

Array PatternWriter::collect(const Evaluation& op, Index row_count, Index column_count,
                             double least, double most, const RowFiller& fill) {
  // Their keys and values alone take 8 GB.
  // With its keys, rows, columns and values, such a matrix takes over 4 GB.
  constexpr double kMaxEntries = 1 << 27;
  const auto require_room = [&](double entries) {
    if (entries <= kMaxEntries) return;
    op.fail(
        "the matrix has more than 2^27 entries, which is too many to list; use its products with "
        "vectors, such as hessian_vector_product, or fit with L-BFGS");
  };
  require_room(least);
  if (most > kMaxEntries) {
    PatternWriter counter(column_count);
    for (Index row = 0; row < row_count; ++row, counter.end_row()) {
      op.runtime.check_cancelled();
      fill(row, counter);
      require_room(static_cast<double>(counter.size_));
    }
  }

  PatternWriter writer(column_count);
  std::vector<Index> columns;
  std::vector<Index> ends(row_count);
  for (Index row = 0; row < row_count; ++row, writer.end_row()) {
    op.runtime.check_cancelled();
    fill(row, writer);
    writer.sort_row();
    columns.insert(columns.end(), writer.sorted_.begin(), writer.sorted_.end());
    ends[row] = columns.size();
  }
  Array pattern = Array::uninitialized({columns.size()}, DType::kInt64);
  const std::span<std::int64_t> keys = pattern.mutable_values<std::int64_t>();
  for (Index row = 0, k = 0; row < row_count; ++row) {
    for (; k < ends[row]; ++k) keys[k] = key_of(row, columns[k]);
  }
  return pattern;
}

void PatternWriter::sort_row() {
  // From this share of all columns on, looking at each is quicker than sorting.
  constexpr std::size_t kColumnsPerSorted = 32;
  spare_.clear();
  if (fresh_.size() * kColumnsPerSorted > stamps_.size()) {
    for (Index column = 0; column < stamps_.size(); ++column) {
      if (stamps_[column] == stamp_) spare_.push_back(column);
    }
  } else {
    std::erase_if(sorted_, [&](Index column) { return stamps_[column] != stamp_; });
    std::ranges::sort(fresh_);
    std::ranges::merge(sorted_, fresh_, std::back_inserter(spare_));
  }
  sorted_.swap(spare_);
}

void PatternWriter::end_row() {
  fresh_.clear();
  ++stamp_;
}

}  // namespace stitch::detail::sparse
