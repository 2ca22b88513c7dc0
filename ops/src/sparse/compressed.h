#pragma once

#include <numeric>

#include "ops/src/sparse/analysis.h"

// From keys in any order to compressed rows, in linear time.

namespace stitch::detail::sparse {

using Index = std::uint32_t;
inline constexpr Index kNoIndex = ~Index{0};
/// The most rows, columns and entries that a matrix may have.
inline constexpr std::int64_t kMaxCount = 0x7fffffff;

using Keys = std::span<const std::int64_t>;

/// One more than the largest row and column, and the number of keys, negative ones included.
struct Bounds {
  Index rows = 0;
  Index columns = 0;
  Index keys = 0;
};
/// Throws RunError if one of them is above kMaxCount. The rest of this file relies on that check.
Bounds checked_bounds(const Evaluation& op, std::span<const Keys> parts);
/// The value of an operand that is a size, with the same check.
Index checked_count(const Evaluation& op, std::size_t operand);

/// Calls visit(row, column, position) for each entry. Positions count the keys of all parts.
template <class Visit>
void for_each_entry(std::span<const Keys> parts, const Visit& visit) {
  Index position = 0;
  for (const Keys keys : parts) {
    for (const std::int64_t key : keys) {
      if (key >= 0) visit(static_cast<Index>(row_of(key)), static_cast<Index>(key), position);
      ++position;
    }
  }
}

/// An entry in the list of its row.
struct Listed {
  Index column;
  Index position;
};

/// Lists that are filled by a counting sort, which keeps the order of their items.
template <class Item>
class Buckets {
 public:
  /// Calls produce(add) twice. Each time it calls add(list, item) for the same items.
  template <class Produce>
  Buckets(Index count, const Produce& produce) : starts_(std::size_t{count} + 2) {
    produce([&](Index list, const Item& /*item*/) { ++starts_[list + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    items_ = std::make_unique_for_overwrite<Item[]>(starts_.back());
    produce([&](Index list, const Item& item) { items_[starts_[list + 1]++] = item; });
    starts_.pop_back();
  }

  [[nodiscard]] Index size() const { return starts_.size() - 1; }
  /// Empty beyond the last list.
  std::span<const Item> operator[](Index list) const {
    if (list >= size()) return {};
    return {items_.get() + starts_[list], items_.get() + starts_[list + 1]};
  }

 private:
  std::vector<std::size_t> starts_;
  std::unique_ptr<Item[]> items_;
};

Buckets<Listed> entries_by_row(std::span<const Keys> parts, Index row_count);

/// sums[targets[k]] += values[k], except where the target is kNoIndex.
template <class T>
void add_at(std::span<const Index> targets, const T* values, T* sums) {
#pragma GCC unroll 4
  for (const Index target : targets) {
    if (target != kNoIndex) sums[target] += *values;
    ++values;
  }
}

/// Adds values to places that are known in advance.
class Scatter {
 public:
  Scatter() = default;
  /// There is one target per key of `parts`. Values whose target is kNoIndex go nowhere.
  Scatter(std::span<const Keys> parts, std::span<const Index> targets);

  template <class T>
  void add(Parts values, T* sums) const {
    const Index* targets = targets_.data();
    for (const auto [part, offset, size] : stretches_) {
      add_at({std::exchange(targets, targets + size), size},
             static_cast<const T*>(values[part]) + offset, sums);
    }
  }

 private:
  struct Stretch {
    Index part;
    Index offset;
    Index size;
  };
  std::vector<Stretch> stretches_;
  std::vector<Index> targets_;
};

/// A matrix by rows, each with distinct columns in no special order. The values of a row stay
/// where they are if they lie side by side; only the others are merged into a copy. Neighbouring
/// rows with the same columns share one list of them.
class RowMatrix {
 public:
  RowMatrix() = default;
  /// The first `identity_rows` rows are those of the identity matrix, and must not be in `parts`.
  RowMatrix(const Evaluation& op, std::span<const Keys> parts, Index identity_rows = 0);

  [[nodiscard]] Index row_count() const { return rows_.size(); }
  [[nodiscard]] Index column_count() const { return column_count_; }
  /// Empty beyond the last row.
  [[nodiscard]] std::span<const Index> columns(Index row) const {
    if (row >= rows_.size()) return {};
    return {columns_.data() + rows_[row].first_column, rows_[row].length};
  }
  /// Calls visit(column) at least once for each column of those rows.
  template <class Rows, class Visit>
  void for_each_column_of(const Rows& rows, const Visit& visit) const {
    const Index* last = nullptr;
    for (const Index row : rows) {
      const std::span<const Index> own = columns(row);
      if (own.empty() || std::exchange(last, own.data()) == own.data()) continue;
      for (const Index column : own) visit(column);
    }
  }
  /// Where the row starts in its part.
  [[nodiscard]] Index offset(Index row) const { return rows_[row].offset; }

  /// Takes the values of a run.
  template <class T>
  void bind(Parts values) {
    static constexpr T kOne = 1;
    T* merged = merged_.mutable_values<T>().data();
    std::fill_n(merged, merged_.size(), T{0});
    merge_.add(values, merged);
    data_ = {merged, &kOne};
    data_.insert(data_.end(), values.begin(), values.end());
  }
  /// After `bind`, for a row that has columns.
  template <class T>
  [[nodiscard]] const T* values(Index row) const {
    return static_cast<const T*>(data_[rows_[row].source]) + rows_[row].offset;
  }

 private:
  // The sources of values, which index `data_`.
  static constexpr Index kMerged = 0;
  static constexpr Index kUnit = 1;
  static constexpr Index kFirstPart = 2;

  struct Row {
    Index first_column = 0;
    Index length = 0;
    Index source = kFirstPart;
    Index offset = 0;
  };

  bool locate_rows(std::span<const Keys> parts);
  void list_columns(const Evaluation& op, std::span<const Keys> parts, Index key_count,
                    bool must_merge);

  std::vector<Row> rows_;
  std::vector<Index> columns_;
  Index column_count_ = 0;
  Scatter merge_;
  Array merged_;
  std::vector<const void*> data_;
};

/// The keys of a product's or a Gram matrix's operands.
struct ProductKeys {
  /// The first `part_count` operands of `op` are keys, and the next is the parameter count.
  ProductKeys(const Evaluation& op, std::size_t part_count);

  /// With its identity rows. Throws RunError if it has a column that is no parameter.
  [[nodiscard]] RowMatrix jacobian_rows(const Evaluation& op) const;

  std::vector<Keys> left;
  std::vector<Keys> jacobian;
  std::vector<Shape> shapes;
  Bounds left_bounds;
  Index parameter_count;
};

/// How many tasks share `cost` instructions, if each needs scratch memory of `scratch` elements.
Index task_count(double cost, Index scratch);

}  // namespace stitch::detail::sparse
