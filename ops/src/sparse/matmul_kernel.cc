#include <algorithm>

#include "ops/src/sparse/compressed.h"
#include "ops/src/sparse/lanes.h"

// A sparse matrix times a vector. The values are read once, in the order in which they are stored.
// Rows that follow each other with the same columns form a dense block, which lists those columns
// once. What is left over is taken entry by entry.

namespace stitch::detail::sparse {
namespace {

// A smaller block costs more than its entries do one by one.
constexpr Index kMinBlockEntries = 8;
constexpr Index kMinBlockWidth = 3;
// Segments are cut at this size, so that tasks can be.
constexpr Index kMaxSegmentEntries = 1 << 14;
// So many columns of a block are gathered at a time.
constexpr Index kGatheredColumns = 256;
constexpr Index kRowsAtOnce = 4;

// Values that lie side by side: a block, or if `width` is zero, one entry for each listed row.
struct Segment {
  Index first_value;
  Index first_row;
  Index row_count;
  Index first_column;
  Index width;
};

// A segment with the values of a run.
template <class T>
struct SegmentView {
  const T* values;
  const Index* rows;
  const Index* columns;
  Index row_count;
  Index width;
  Index stride;
};

template <Index kRows, class T>
void add_dots(const SegmentView<T>& block, Index first_row, const T* x, T* y) {
  using L = Lanes<T>;
  const T* values = block.values + std::size_t{first_row} * block.stride;
  typename L::Vector sums[kRows] = {};
  Index whole = 0;
  for (; whole + L::kCount <= block.width; whole += L::kCount) {
#pragma GCC unroll 4
    for (Index r = 0; r < kRows; ++r) {
      sums[r] += L::at(values + std::size_t{r} * block.stride + whole) * L::at(x + whole);
    }
  }
#pragma GCC unroll 4
  for (Index r = 0; r < kRows; ++r) {
    T total = (sums[r][0] + sums[r][2]) + (sums[r][1] + sums[r][3]);
    if constexpr (L::kCount == 8) total += (sums[r][4] + sums[r][6]) + (sums[r][5] + sums[r][7]);
    for (Index k = whole; k < block.width; ++k) {
      total += values[std::size_t{r} * block.stride + k] * x[k];
    }
    y[block.rows[first_row + r]] += total;
  }
}

template <class T>
void multiply_block(const SegmentView<T>& block, const T* x, T* y) {
  std::array<T, kGatheredColumns> gathered;
  for (Index k = 0; k < block.width; ++k) gathered[k] = x[block.columns[k]];
  Index row = 0;
  for (; row + kRowsAtOnce <= block.row_count; row += kRowsAtOnce) {
    add_dots<kRowsAtOnce>(block, row, gathered.data(), y);
  }
  for (; row < block.row_count; ++row) add_dots<1>(block, row, gathered.data(), y);
}

template <class T>
void multiply_transposed_block(const SegmentView<T>& block, const T* x, T* y) {
  using L = Lanes<T>;
  std::array<T, kGatheredColumns> sums;
  std::fill_n(sums.begin(), block.width, T{0});
  const std::size_t stride = block.stride;
  const T* a = block.values;
  Index row = 0;
  for (; row + kRowsAtOnce <= block.row_count; row += kRowsAtOnce, a += kRowsAtOnce * stride) {
    const Index* rows = block.rows + row;
    const std::array factors = {x[rows[0]], x[rows[1]], x[rows[2]], x[rows[3]]};
    Index k = 0;
    for (; k + L::kCount <= block.width; k += L::kCount) {
      L::at(&sums[k]) +=
          (factors[0] * L::at(a + k) + factors[1] * L::at(a + stride + k)) +
          (factors[2] * L::at(a + 2 * stride + k) + factors[3] * L::at(a + 3 * stride + k));
    }
    for (; k < block.width; ++k) {
      sums[k] += (factors[0] * a[k] + factors[1] * a[stride + k]) +
                 (factors[2] * a[2 * stride + k] + factors[3] * a[3 * stride + k]);
    }
  }
  for (; row < block.row_count; ++row, a += stride) {
    add_multiple(x[block.rows[row]], a, block.width, sums.data());
  }
  for (Index k = 0; k < block.width; ++k) y[block.columns[k]] += sums[k];
}

template <class T>
void multiply_row(const SegmentView<T>& row, bool is_transposed, const T* x, T* y) {
  const auto [values, rows, columns, row_count, width, stride] = row;
  if (is_transposed) {
    const T factor = x[rows[0]];
#pragma GCC unroll 4
    for (Index k = 0; k < width; ++k) y[columns[k]] += factor * values[k];
    return;
  }
  std::array<T, 4> sums{};
  std::size_t k = 0;
  for (; k + sums.size() <= width; k += sums.size()) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < 4; ++i) sums[i] += values[k + i] * x[columns[k + i]];
  }
  for (; k < width; ++k) sums[0] += values[k] * x[columns[k]];
  y[rows[0]] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
void multiply_segment(const SegmentView<T>& segment, bool is_transposed, const T* x, T* y) {
  if (segment.width == 0) {
    const Index* from = is_transposed ? segment.rows : segment.columns;
    const Index* to = is_transposed ? segment.columns : segment.rows;
    for (Index k = 0; k < segment.row_count; ++k) y[to[k]] += segment.values[k] * x[from[k]];
    return;
  }
  if (segment.row_count == 1) return multiply_row(segment, is_transposed, x, y);
  for (Index first = 0; first < segment.width; first += kGatheredColumns) {
    SegmentView<T> piece = segment;
    piece.values += first;
    piece.columns += first;
    piece.width = std::min(kGatheredColumns, segment.width - first);
    is_transposed ? multiply_transposed_block(piece, x, y) : multiply_block(piece, x, y);
  }
}

class Matmul final : public AnalysisOf<Matmul> {
 public:
  explicit Matmul(const Evaluation& op) : is_transposed_(op.integer(0) != 0) {
    const Keys keys = op.input(0).values<std::int64_t>();
    const Index size = checked_count(op, 1);
    // `matmul` gives this key to entries of a computed pattern that have none of their own.
    if (std::ranges::count(keys, std::numeric_limits<std::int64_t>::max()) > 0) op.fail(kOutside);
    const Bounds bounds = checked_bounds(op, {&keys, 1});
    if ((is_transposed_ ? bounds.columns : bounds.rows) > size) op.fail(kOutside);
    elements_read_ = is_transposed_ ? bounds.rows : bounds.columns;
    value_shapes_ = {op.input(0).shape(), {kDynamic}};
    if (op.node.is(kSparseReach)) value_shapes_.erase(value_shapes_.begin());
    result_shape_ = {size};
    find_segments(keys);
    plan_tasks(bounds.keys, op.node.dtype());
  }

  template <class T>
  void compute(Runtime& runtime, Parts values, T* result) {
    if (values.size() == 1) return find_reach(static_cast<const T*>(values[0]), result);
    const std::size_t size = result_shape_[0];
    T* partial = partial_sums_.mutable_values<T>().data();
    std::fill_n(result, size, T{0});
    const auto run_task = [&](std::size_t task) {
      const bool is_direct = task == 0 || partial_sums_.size() == 0;
      T* y = is_direct ? result : partial + (task - 1) * size;
      if (!is_direct) std::fill_n(y, size, T{0});
      with_wide_vectors([&] {
        for (std::size_t i = first_segments_[task]; i < first_segments_[task + 1]; ++i) {
          const Segment& s = segments_[i];
          multiply_segment<T>(
              {static_cast<const T*>(values[0]) + s.first_value, &rows_[s.first_row],
               &columns_[s.first_column], s.row_count, s.width, s.width},
              is_transposed_, static_cast<const T*>(values[1]), y);
        }
      });
    };
    if (first_segments_.size() == 2) return run_task(0);
    runtime.parallel_for(first_segments_.size() - 1, run_task);
    for (std::size_t first = 0; first < partial_sums_.size(); first += size) {
      add_multiple(T{1}, partial + first, size, result);
    }
  }

 private:
  static constexpr std::string_view kOutside = "an entry is outside the matrix";

  void check(const Evaluation& op) const override {
    const Shape& shape = op.input(value_shapes_.size() - 1).shape();
    if (shape[shape.rank() - 1] < elements_read_) op.fail(kOutside);
  }

  [[nodiscard]] std::span<const Index> indices(const Segment& segment, bool are_columns) const {
    if (!are_columns) return {&rows_[segment.first_row], segment.row_count};
    return {&columns_[segment.first_column], segment.width > 0 ? segment.width : segment.row_count};
  }

  // Usually nothing is dead, which needs no walk.
  template <class T>
  void find_reach(const T* is_live, T* result) const {
    const bool is_all_live =
        std::find(is_live, is_live + elements_read_, 0) == is_live + elements_read_;
    std::fill_n(result, result_shape_[0], static_cast<T>(is_all_live));
    if (is_all_live) return;
    for (const Segment& segment : segments_) {
      const std::span<const Index> from = indices(segment, !is_transposed_);
      const std::span<const Index> to = indices(segment, is_transposed_);
      if (segment.width == 0) {
        for (std::size_t k = 0; k < to.size(); ++k) {
          if (is_live[from[k]] != 0) result[to[k]] = 1;
        }
      } else if (std::ranges::any_of(from, [&](Index i) { return is_live[i] != 0; })) {
        for (const Index element : to) result[element] = 1;
      }
    }
  }

  void find_segments(Keys keys) {
    for (Index first = 0; first < keys.size();) {
      if (keys[first] < 0) {
        ++first;
        continue;
      }
      Index width = 1;
      while (first + width < keys.size() && row_of(keys[first + width]) == row_of(keys[first])) {
        ++width;
      }
      const Keys head = keys.subspan(first, width);
      const auto has_same_columns = [&](Index start) {
        if (keys.size() - start < width || keys[start] < 0) return false;
        const std::int64_t shift = key_of(row_of(keys[start]) - row_of(head[0]), 0);
        return std::ranges::equal(
            head, keys.subspan(start, width),
            [&](std::int64_t a, std::int64_t b) { return b >= 0 && b - a == shift; });
      };
      Index count = width;
      while (width >= kMinBlockWidth &&
             (count < kMaxSegmentEntries || count / width < kRowsAtOnce) &&
             has_same_columns(first + count)) {
        count += width;
      }
      if (count >= kMinBlockEntries) {
        add_block(keys.subspan(first, count), first, width);
      } else {
        add_entries(keys.subspan(first, count), first);
      }
      first += count;
    }
    rows_.shrink_to_fit();
    columns_.shrink_to_fit();
  }

  void add_block(Keys keys, Index first_value, Index width) {
    const Keys head = keys.first(width);
    const bool is_listed = columns_.size() >= width &&
                           std::ranges::equal(head, std::span(columns_).last(width), {}, column_of);
    if (!is_listed) std::ranges::transform(head, std::back_inserter(columns_), column_of);
    segments_.push_back({first_value, static_cast<Index>(rows_.size()),
                         static_cast<Index>(keys.size() / width),
                         static_cast<Index>(columns_.size() - width), width});
    for (std::size_t k = 0; k < keys.size(); k += width) rows_.push_back(row_of(keys[k]));
  }

  void add_entries(Keys keys, Index first_value) {
    const auto can_continue = [&](const Segment& last) {
      return last.width == 0 && last.first_value + last.row_count == first_value &&
             last.row_count < kMaxSegmentEntries;
    };
    if (segments_.empty() || !can_continue(segments_.back())) {
      segments_.push_back({first_value, static_cast<Index>(rows_.size()), 0,
                           static_cast<Index>(columns_.size()), 0});
    }
    segments_.back().row_count += keys.size();
    std::ranges::transform(keys, std::back_inserter(rows_), row_of);
    std::ranges::transform(keys, std::back_inserter(columns_), column_of);
  }

  // Tasks that share no element of the result write to it. Otherwise each has sums of its own.
  void plan_tasks(Index entry_count, DType dtype) {
    // An entry of a block takes a fraction of what the other sparse ops spend on one.
    const double cost = entry_count / 2.0;
    const Index size = result_shape_[0];
    cut_tasks(entry_count, task_count(cost, 0));
    const bool needs_sums = first_segments_.size() > 2 && do_tasks_overlap();
    if (needs_sums) cut_tasks(entry_count, task_count(cost, size));
    partial_sums_ =
        Array::uninitialized({needs_sums ? first_segments_.size() - 2 : 0, size}, dtype);
  }

  void cut_tasks(std::size_t entry_count, Index tasks) {
    first_segments_.clear();
    for (Index task = 0; task < tasks; ++task) {
      const auto first = std::ranges::lower_bound(segments_, entry_count * task / tasks, {},
                                                  &Segment::first_value);
      first_segments_.push_back(first - segments_.begin());
    }
    first_segments_.push_back(segments_.size());
  }

  [[nodiscard]] bool do_tasks_overlap() const {
    std::vector<Index> writers(result_shape_[0], kNoIndex);
    for (Index task = 0; task + 1 < first_segments_.size(); ++task) {
      for (std::size_t i = first_segments_[task]; i < first_segments_[task + 1]; ++i) {
        for (const Index element : indices(segments_[i], is_transposed_)) {
          if (std::exchange(writers[element], task) < task) return true;
        }
      }
    }
    return false;
  }

  bool is_transposed_;
  Index elements_read_;
  std::vector<Segment> segments_;
  std::vector<Index> rows_;
  std::vector<Index> columns_;
  std::vector<std::size_t> first_segments_;
  Array partial_sums_;
};

}  // namespace

std::unique_ptr<Analysis> analyse_matmul(const Evaluation& keys) {
  return std::make_unique<Matmul>(keys);
}

}  // namespace stitch::detail::sparse
