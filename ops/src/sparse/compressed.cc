#include "ops/src/sparse/compressed.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/src/lists.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail::sparse {
namespace {

Index within_limit(const Evaluation& op, std::int64_t count, std::string_view what) {
  if (count > kMaxCount) {
    op.fail(
        fmt::format("a sparse matrix has {} {}, and at most 2^31 - 1 are supported", count, what));
  }
  return count;
}

}  // namespace

Bounds checked_bounds(const Evaluation& op, std::span<const Keys> parts) {
  std::int64_t largest = -1;
  std::int64_t column = -1;
  std::int64_t count = 0;
  for (const Keys keys : parts) {
    count += std::ssize(keys);
    for (const std::int64_t key : keys) {
      largest = std::max(largest, key);
      if (key >= 0) column = std::max(column, column_of(key));
    }
  }
  return {within_limit(op, row_of(largest) + 1, "rows"), within_limit(op, column + 1, "columns"),
          within_limit(op, count, "entries")};
}

Index checked_count(const Evaluation& op, std::size_t operand) {
  return within_limit(op, size_of_operand(op, operand), "rows or columns");
}

Buckets<Listed> entries_by_row(std::span<const Keys> parts, Index row_count) {
  return {row_count, [&](const auto& add) {
            for_each_entry(parts, [&](Index row, Index column, Index position) {
              add(row, {column, position});
            });
          }};
}

// Parts often run through the same targets side by side. Taking their stretches in the order of
// the targets then passes once over the sums.
Scatter::Scatter(std::span<const Keys> parts, std::span<const Index> targets) {
  constexpr std::size_t kStretch = 1024;
  const auto is_used = [](Index target) { return target != kNoIndex; };
  std::vector<std::size_t> starts;
  std::size_t start = 0;
  std::size_t count = 0;
  for (Index part = 0; part < parts.size(); ++part) {
    const std::span<const Index> own = targets.subspan(start, parts[part].size());
    for (auto first = own.begin();
         (first = std::find_if(first, own.end(), is_used)) != own.end();) {
      auto end = first + std::min<std::size_t>(kStretch, own.end() - first);
      while (!is_used(end[-1])) --end;
      stretches_.push_back(
          {part, static_cast<Index>(first - own.begin()), static_cast<Index>(end - first)});
      count += end - first;
      first = end;
    }
    starts.push_back(std::exchange(start, start + own.size()));
  }
  const auto targets_of = [&](const Stretch& stretch) {
    return targets.subspan(starts[stretch.part] + stretch.offset, stretch.size);
  };
  std::ranges::stable_sort(stretches_, {}, [&](const Stretch& own) { return targets_of(own)[0]; });
  targets_.reserve(count);
  for (const Stretch& stretch : stretches_) append(targets_, targets_of(stretch));
}

RowMatrix::RowMatrix(const Evaluation& op, std::span<const Keys> parts, Index identity_rows) {
  const Bounds bounds = checked_bounds(op, parts);
  rows_.resize(std::max(bounds.rows, identity_rows));
  column_count_ = std::max(bounds.columns, identity_rows);
  const bool must_merge = locate_rows(parts);
  for (Index row = 0; row < identity_rows; ++row) {
    if (rows_[row].length > 0) op.fail(fmt::format("row {} is a parameter's, but is listed", row));
    rows_[row] = {.length = 1, .source = kUnit};
  }
  list_columns(op, parts, bounds.keys, must_merge);
}

// Finds the rows that are one run of keys with distinct columns, and says whether there are others.
bool RowMatrix::locate_rows(std::span<const Keys> parts) {
  std::vector<Index> last_row(column_count_, kNoIndex);
  bool must_merge = false;
  for (Index part = 0; part < parts.size(); ++part) {
    const Keys keys = parts[part];
    for (Index first = 0, end = 0; first < keys.size(); first = end) {
      end = first + 1;
      if (keys[first] < 0) continue;
      const Index row = row_of(keys[first]);
      bool is_in_place = rows_[row].length == 0;
      for (end = first; end < keys.size() && row_of(keys[end]) == row; ++end) {
        is_in_place &= std::exchange(last_row[column_of(keys[end])], row) != row;
      }
      rows_[row] = {0, end - first, is_in_place ? kFirstPart + part : kMerged, first};
      must_merge |= !is_in_place;
    }
  }
  return must_merge;
}

void RowMatrix::list_columns(const Evaluation& op, std::span<const Keys> parts, Index key_count,
                             bool must_merge) {
  const Buckets<Listed> scattered(must_merge ? row_count() : 0, [&](const auto& add) {
    if (!must_merge) return;
    for_each_entry(parts, [&](Index row, Index column, Index position) {
      if (rows_[row].source == kMerged) add(row, {column, position});
    });
  });
  std::vector<Index> targets(must_merge ? key_count : 0, kNoIndex);
  // One more than the place in the copy that each column was last given.
  std::vector<Index> places(must_merge ? column_count_ : 0);
  Index merged_count = 0;
  std::vector<Index> own;
  std::span<const Index> last;
  for (Index index = 0; index < row_count(); ++index) {
    Row& row = rows_[index];
    if (row.length == 0) continue;
    own.clear();
    if (row.source == kUnit) {
      own.push_back(index);
    } else if (row.source == kMerged) {
      row.offset = merged_count;
      for (const auto [column, position] : scattered[index]) {
        if (places[column] <= row.offset) {
          places[column] = ++merged_count;
          own.push_back(column);
        }
        targets[position] = places[column] - 1;
      }
    } else {
      own.resize(row.length);
      std::ranges::transform(parts[row.source - kFirstPart].subspan(row.offset, row.length),
                             own.begin(), column_of);
    }
    row.length = own.size();
    if (!std::ranges::equal(own, last)) columns_.insert(columns_.end(), own.begin(), own.end());
    row.first_column = columns_.size() - row.length;
    last = columns(index);
  }
  columns_.shrink_to_fit();
  if (must_merge) merge_ = Scatter(parts, targets);
  merged_ = Array::uninitialized({merged_count}, op.node.dtype());
}

ProductKeys::ProductKeys(const Evaluation& op, std::size_t part_count)
    : parameter_count(checked_count(op, part_count)) {
  for (std::size_t i = 0; i < part_count; ++i) {
    (std::ssize(left) < op.integer(0) ? left : jacobian)
        .push_back(op.input(i).values<std::int64_t>());
    shapes.push_back(op.input(i).shape());
  }
  left_bounds = checked_bounds(op, left);
}

RowMatrix ProductKeys::jacobian_rows(const Evaluation& op) const {
  if (const Index columns = checked_bounds(op, jacobian).columns; columns > parameter_count) {
    op.fail(fmt::format("the Jacobian has an entry in column {}, but there are {} parameters",
                        columns - 1, parameter_count));
  }
  return {op, jacobian, parameter_count};
}

Index task_count(double cost, Index scratch) {
  constexpr double kMinTaskCost = 1 << 16;
  constexpr double kMinCostPerScratch = 4;
  constexpr double kMaxTasks = 16;
  const double least = std::max(kMinTaskCost, kMinCostPerScratch * scratch);
  return static_cast<Index>(std::clamp(cost / least, 1.0, kMaxTasks));
}

}  // namespace stitch::detail::sparse
