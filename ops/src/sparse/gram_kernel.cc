#include <fmt/format.h>

#include <atomic>

#include "ops/src/chunks.h"
#include "ops/src/sparse/gram_panels.h"

// A Gram matrix, at the keys of a pattern or with all its elements. Blocks are computed side by
// side and added in a fixed order, so the bits do not depend on the threads.

namespace stitch::detail::sparse {
namespace {

constexpr Index kMaxBlockRows = 256;
// The threads share a block with more places than this, strip by strip.
constexpr std::size_t kMaxSmallPlaces = 1 << 16;
// Smaller blocks are grouped into tasks of about this cost.
constexpr double kTaskCost = 1 << 15;
// The places of a dense matrix must fit an Index.
constexpr Index kMaxDenseRows = 0xffff;

// Whether most of the pattern is below the diagonal.
bool is_mostly_lower(Keys pattern) {
  std::int64_t excess = 0;
  for_each_entry({&pattern, 1}, [&](Index row, Index column, Index /*position*/) {
    excess += static_cast<int>(row > column) - static_cast<int>(row < column);
  });
  return excess > 0;
}

// Makes each element the sum of itself and its mirror image, off the diagonal.
template <class T>
void add_transpose(Runtime& runtime, T* matrix, std::int64_t size) {
  constexpr std::int64_t kTile = 48;
  const auto cost = static_cast<double>(kTile * size);
  for_each_chunk(runtime, (size + kTile - 1) / kTile, cost,
                 [&](std::int64_t first, std::int64_t end) {
                   for (std::int64_t top = first * kTile; top < end * kTile; top += kTile) {
                     for (std::int64_t j = top + 1; j < size; ++j) {
                       for (std::int64_t i = top; i < std::min(top + kTile, j); ++i) {
                         matrix[j * size + i] = matrix[i * size + j] += matrix[j * size + i];
                       }
                     }
                   }
                 });
}

class Gram final : public AnalysisOf<Gram> {
 public:
  Gram(const Evaluation& op, const ProductKeys& keys, std::optional<Keys> pattern)
      : count_(keys.parameter_count),
        middle_parts_(keys.left.size()),
        is_dense_(!pattern),
        is_lower_(pattern && is_mostly_lower(*pattern)),
        gram_(op, keys, kMaxBlockRows, is_lower_) {
    value_shapes_ = keys.shapes;
    result_shape_ = pattern ? Shape{pattern->size()} : Shape{count_, count_};
    std::vector<Index> direct(keys.left_bounds.keys, kNoIndex);
    pattern ? locate_in_pattern(op, keys, *pattern, direct) : locate_in_matrix(keys, direct);
    direct_ = Scatter(keys.left, direct);
    plan_tasks(op.node.dtype());
  }

  template <class T>
  void compute(Runtime& runtime, Parts values, T* result) {
    gram_.middle.bind<T>(values.first(middle_parts_));
    gram_.jacobian.bind<T>(values.subspan(middle_parts_));
    const auto size = result_shape_.element_count();
    for_each_chunk(runtime, size, 0, [&](std::int64_t first, std::int64_t end) {
      std::fill(result + first, result + end, T{0});
    });
    direct_.add(values, result);
    for (const Index target : diagonal_) result[target] *= 2;
    add_small_blocks(runtime, result);
    for (const Index block : large_blocks_) add_large_block(runtime, gram_.blocks[block], result);
    if (is_dense_) add_transpose(runtime, result, count_);
    for (const auto [from, to] : mirrored_) result[to] = result[from];
  }

 private:
  struct Copy {
    Index from;
    Index to;
  };
  struct Task {
    Index first_block;
    Index end_block;
  };
  // The memory of one of the tasks that run at once.
  struct Workspace {
    std::vector<Index> positions;
    Array panels;
    std::array<Array, 2> strips;
  };

  void locate_in_matrix(const ProductKeys& keys, std::span<Index> direct) {
    for_each_entry(keys.left, [&](Index row, Index column, Index position) {
      if (std::max(row, column) < count_) direct[position] = row * count_ + column;
    });
    for (Index i = 0; i < count_; ++i) diagonal_.push_back(i * count_ + i);
  }

  // An element and its mirror image are summed once, in the triangle that the pattern has more of.
  void locate_in_pattern(const Evaluation& op, const ProductKeys& keys, Keys pattern,
                         std::span<Index> direct) {
    const Bounds bounds = checked_bounds(op, {&pattern, 1});
    if (std::max(bounds.rows, bounds.columns) > count_) {
      op.fail("the pattern has an entry outside the matrix");
    }
    const auto in_triangle = [&](std::span<const Keys> parts) {
      return Buckets<Listed>(count_, [&](const auto& add) {
        for_each_entry(parts, [&](Index row, Index column, Index position) {
          const auto [low, high] = std::minmax(row, column);
          if (high < count_) add(is_lower_ ? high : low, {is_lower_ ? low : high, position});
        });
      });
    };
    const Buckets<Listed> wanted = in_triangle({&pattern, 1});
    const Buckets<Listed> entries = in_triangle(keys.left);
    const Buckets<Membership> memberships = gram_.memberships();
    targets_ = std::make_unique_for_overwrite<Index[]>(gram_.place_count);
    std::vector<Index> target_of(count_, kNoIndex);
    for (Index row = 0; row < count_; ++row) {
      op.runtime.check_cancelled();
      for (const auto [column, position] : wanted[row]) {
        if (target_of[column] == kNoIndex) target_of[column] = position;
        if (target_of[column] != position) mirrored_.push_back({target_of[column], position});
      }
      if (target_of[row] != kNoIndex) diagonal_.push_back(target_of[row]);
      for (const auto [column, position] : entries[row]) direct[position] = target_of[column];
      for (const Membership& member : memberships[row]) {
        const GramBlock block = gram_.blocks[member.block];
        Index* targets = targets_.get() + block.first_place;
        const Index p = member.position;
        gram_.for_each_partner(
            member, is_lower_ ? 0 : row, is_lower_ ? row : count_ - 1, [&](Index q, Index column) {
              targets[p <= q ? block.place(p, q) : block.place(q, p)] = target_of[column];
            });
      }
      for (const Listed& entry : wanted[row]) target_of[entry.column] = kNoIndex;
    }
  }

  void plan_tasks(DType dtype) {
    std::size_t most_panels = 0;
    std::size_t large_panels = 0;
    std::size_t most_strips = 0;
    std::size_t strips = 0;
    double total_cost = 0;
    double task_cost = kTaskCost;
    for (Index index = 0; index < gram_.blocks.size(); ++index) {
      const GramBlock& block = gram_.blocks[index];
      total_cost += block.cost;
      if (block.places() > kMaxSmallPlaces) {
        large_blocks_.push_back(index);
        large_panels = std::max(large_panels, Panels<double>::size(block));
        most_strips = std::max(most_strips, std::size_t{std::min(Strip::kRows, block.left())} *
                                                in_whole_tiles(block.right()));
        task_cost = kTaskCost;
        continue;
      }
      if (task_cost >= kTaskCost) {
        tasks_.push_back({index, index});
        task_cost = 0;
        strips = 0;
      }
      ++tasks_.back().end_block;
      task_cost += block.cost;
      for (Index i = 0; i < Strip::count(block); ++i) strips += Strip(block, i).size();
      most_strips = std::max(most_strips, strips);
      most_panels = std::max(most_panels, Panels<double>::size(block));
    }
    if (gram_.blocks.empty()) return;
    workspaces_.resize(task_count(total_cost, count_));
    for (Workspace& workspace : workspaces_) {
      workspace.positions.resize(count_);
      workspace.panels = Array::uninitialized({std::max(most_panels, large_panels)}, dtype);
      for (Array& buffer : workspace.strips) buffer = Array::uninitialized({most_strips}, dtype);
      large_panels = 0;
    }
  }

  // One wave of tasks is computed while the wave before it is added to the result.
  template <class T>
  void add_small_blocks(Runtime& runtime, T* result) {
    const std::size_t wave = workspaces_.size();
    const auto strips_of = [&](std::size_t task) {
      return workspaces_[task % wave]
          .strips[wave == 1 ? 0 : task / wave % 2]
          .template mutable_values<T>()
          .data();
    };
    const auto compute_task = [&](std::size_t task) {
      with_wide_vectors(
          [&] { multiply_blocks(tasks_[task], workspaces_[task % wave], strips_of(task)); });
    };
    const auto add_task = [&](std::size_t task) {
      const T* strips = strips_of(task);
      for (Index index = tasks_[task].first_block; index < tasks_[task].end_block; ++index) {
        const GramBlock& block = gram_.blocks[index];
        for (Index i = 0; i < Strip::count(block); ++i) {
          const Strip strip(block, i);
          add_strip(block, strip, std::exchange(strips, strips + strip.size()), result);
        }
      }
    };
    if (wave == 1) {
      for (std::size_t task = 0; task < tasks_.size(); ++task) {
        compute_task(task);
        add_task(task);
      }
      return;
    }
    for (std::size_t added = 0, computed = 0; added < tasks_.size();) {
      runtime.check_cancelled();
      const std::size_t count = std::min(wave, tasks_.size() - computed);
      runtime.parallel_for(count + 1, [&](std::size_t i) {
        if (i > 0) return compute_task(computed + i - 1);
        for (; added < computed; ++added) add_task(added);
      });
      computed += count;
    }
  }

  template <class T>
  void multiply_blocks(const Task& task, Workspace& workspace, T* strips) const {
    T* memory = workspace.panels.mutable_values<T>().data();
    for (Index index = task.first_block; index < task.end_block; ++index) {
      const GramBlock& block = gram_.blocks[index];
      const Panels<T> panels(gram_, block, workspace.positions.data(), memory);
      const bool is_finite = panels.fill(0, block.row_count);
      for (Index i = 0; i < Strip::count(block); ++i) {
        const Strip strip(block, i);
        panels.multiply(strip, is_finite, std::exchange(strips, strips + strip.size()));
      }
    }
  }

  // The places of one block have different targets, so its strips can be added at once.
  template <class T>
  void add_large_block(Runtime& runtime, const GramBlock& block, T* result) {
    Workspace& shared = workspaces_[0];
    const Panels<T> panels(gram_, block, shared.positions.data(),
                           shared.panels.mutable_values<T>().data());
    std::atomic<bool> is_finite = true;
    for_each_chunk(runtime, block.row_count, 4.0 * block.columns(),
                   [&](std::int64_t first, std::int64_t end) {
                     if (!panels.fill(first, end)) is_finite = false;
                   });
    const Index tasks = std::min<Index>(workspaces_.size(), Strip::count(block));
    runtime.parallel_for(tasks, [&](std::size_t task) {
      T* memory = workspaces_[task].strips[0].mutable_values<T>().data();
      for (Index i = task; i < Strip::count(block); i += tasks) {
        runtime.check_cancelled();
        const Strip strip(block, i);
        with_wide_vectors([&] { panels.multiply(strip, is_finite, memory); });
        add_strip(block, strip, memory, result);
      }
    });
  }

  template <class T>
  void add_strip(const GramBlock& block, const Strip& strip, const T* values, T* result) const {
    const std::span<const Index> columns = gram_.columns_of(block);
    std::size_t place = block.first_place + block.places_before(strip.first);
    for (Index p = strip.first; p < strip.end; ++p, values += strip.stride) {
      const Index first = block.first_partner(p);
      const Index count = block.columns() - first;
      const T* row = values + (first - strip.first_column);
      if (is_dense_) {
        T* sums = result + std::size_t{columns[p]} * count_;
        for (Index k = 0; k < count; ++k) sums[columns[first + k]] += row[k];
        continue;
      }
      add_at({targets_.get() + std::exchange(place, place + count), count}, row, result);
    }
  }

  Index count_;
  std::size_t middle_parts_;
  bool is_dense_;
  bool is_lower_;
  GramBlocks gram_;
  /// For the entries of M between two parameters. Those on the diagonal count twice.
  Scatter direct_;
  std::vector<Index> diagonal_;
  /// For each place of each block, unless the result is dense.
  std::unique_ptr<Index[]> targets_;
  std::vector<Copy> mirrored_;
  std::vector<Task> tasks_;
  std::vector<Index> large_blocks_;
  std::vector<Workspace> workspaces_;
};

}  // namespace

std::unique_ptr<Analysis> analyse_gram(const Evaluation& keys) {
  if (keys.node.is(kSparseGram)) {
    return std::make_unique<Gram>(keys, ProductKeys(keys, keys.inputs.size() - 2),
                                  keys.inputs.back()->values<std::int64_t>());
  }
  const ProductKeys operands(keys, keys.inputs.size() - 1);
  if (operands.parameter_count > kMaxDenseRows) {
    keys.fail(fmt::format("a dense matrix of {} rows is too large; ask for a sparse one",
                          operands.parameter_count));
  }
  return std::make_unique<Gram>(keys, operands, std::nullopt);
}

}  // namespace stitch::detail::sparse
