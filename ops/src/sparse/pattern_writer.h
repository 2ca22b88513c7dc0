#pragma once

#include <functional>

#include "ops/src/sparse/compressed.h"

namespace stitch::detail::sparse {

/// Takes the columns of one row of a pattern, in any order and any number of times.
class PatternWriter {
 public:
  /// Inserts the columns of that row.
  using RowFiller = std::function<void(Index row, PatternWriter& writer)>;

  /// The number of entries is known to be in [least, most]. Throws RunError, before it takes the
  /// memory, if there are too many.
  static Array collect(const Evaluation& op, Index row_count, Index column_count, double least,
                       double most, const RowFiller& fill);

  void insert(Index column) {
    const Index seen = stamps_[column];
    if (seen == stamp_) return;
    stamps_[column] = stamp_;
    ++size_;
    if (seen != stamp_ - 1) fresh_.push_back(column);
  }

 private:
  explicit PatternWriter(Index column_count) : stamps_(column_count) {}

  void sort_row();
  void end_row();

  /// For each column, the last row that had it.
  std::vector<Index> stamps_;
  Index stamp_ = 2;
  std::size_t size_ = 0;
  /// Rows tend to be like their neighbours, so only the columns that the last row lacks are sorted.
  std::vector<Index> fresh_;
  std::vector<Index> sorted_;
  std::vector<Index> spare_;
};

}  // namespace stitch::detail::sparse
