#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "executor/src/cuda/loops/prelude.h"
#include "executor/src/cuda/loops/totals.h"
#include "executor/src/cuda/ops/device_ops.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"

// Ops that take or give positions in a table.

namespace stitch::detail::cuda {
namespace {

std::string gather_source(DType dtype) {
  return kernel_source(
      "T* result; const T* table; const Index* indices; Index count, index_count, size, inner; "
      "Faults faults; Index node;",
      R"(
  const Index i = thread_number();
  if (i >= a.count) return;
  const Index row = i / a.inner;
  const Index position = checked(a.indices[row % a.index_count], a.size, a.faults, a.node);
  a.result[i] = position < 0 ? T(0) : a.table[(row / a.index_count * a.size + position) * a.inner + i % a.inner];
)",
      dtype);
}

// The same bisection as on the CPU, so that they agree on an unsorted table too.
std::string search_source(DType dtype) {
  return kernel_source(
      "Index* result; const T* tables; const T* values; Index count, per_table, size, is_right;",
      R"(
  const Index i = thread_number();
  if (i >= a.count) return;
  const T x = a.values[i];
  const T* table = a.tables + i / a.per_table * a.size;
  Index first = 0;
  for (Index size = a.size; size > 0;) {
    const Index half = size / 2;
    const T entry = table[first + half];
    const bool precedes = x != x ? a.is_right || entry == entry : a.is_right ? entry <= x : entry < x;
    if (precedes) first += size == 1 ? 1 : half;
    size = size == 1 ? 0 : size - half;
  }
  a.result[i] = first;
)",
      dtype);
}

std::string scatter_source(TotalKind kind) {
  return kernel_source(
      "void* target; const T* updates; const Index* starts; const Index* order; "
      "Index elements, lanes, splits, index_count, size, inner;",
      fmt::format(R"(
  const Team team = find_team(a.elements, a.lanes, a.splits);
  {0} total = {1};
  if (team.has_element) {{
    const Index row = team.element / a.inner, position = row % a.size;
    const T* updates = a.updates + row / a.size * a.index_count * a.inner + team.element % a.inner;
    for (Index i = a.starts[position] + team.first_term(); i < a.starts[position + 1]; i += team.term_step()) {{
      total.add(updates[a.order[i] * a.inner]);
    }}
  }}
  __shared__ WarpTotals<{0}> shared[1];
  finish_in_warp(total, team, shared[0], a.target);
  finish_in_block(team, shared, 1);
)",
                  kind.type(), kind.empty()),
      kind.dtype, {.reductions = true});
}

// `shape` with `count` axes from `axis` on replaced by `middle`.
Shape with_axes(const Shape& shape, int axis, int count, std::span<const Dim> middle) {
  std::vector<Dim> dims = copy_dims(shape);
  dims.insert(dims.erase(dims.begin() + axis, dims.begin() + axis + count), middle.begin(),
              middle.end());
  return shape_of(dims);
}

// Adding with atomics would give other bits on each run. Instead the host sorts the updates by
// their position, and each element of the result adds up its own.
class Scatter {
 public:
  std::optional<Array> operator()(const Evaluation& op, Backend& backend) {
    const Array updates = backend.to_device(op.input(0));
    const Array indices = backend.to_host(op.input(1));
    const auto axis = static_cast<int>(op.integer(0));
    const int rank = indices.shape().rank();
    const std::array size = {size_of_operand(op, 2)};
    if (with_axes(updates.shape(), axis, rank, dims_of(indices.shape())) != updates.shape()) {
      return std::nullopt;
    }
    const Shape shape = with_axes(updates.shape(), axis, rank, size);
    Array result = backend.allocate(shape, updates.dtype());
    if (!is_sorted(indices, size[0], backend) && !sort(indices, size[0], backend))
      return std::nullopt;

    const std::int64_t elements = shape.element_count();
    const std::int64_t inner = AxisSplit(shape, axis).inner;
    const auto index_count = static_cast<std::int64_t>(indices.size());
    const Teams teams = choose_teams(elements, blocks_for(index_count, size[0]), inner == 1);
    const std::shared_ptr<void> totals =
        teams.splits > 1 ? backend.allocate_bytes(elements * teams.splits * kTotalBytes) : nullptr;
    const TotalKind kind{Code::kReduceSum, updates.dtype()};
    backend.launch(backend.function("scatter", static_cast<int>(kind.dtype),
                                    [&] { return scatter_source(kind); }),
                   teams.blocks(elements),
                   {word_of(totals != nullptr ? totals.get() : result.data()),
                    word_of(updates.data()), word_of(starts_.data()), word_of(order_.data()),
                    elements, teams.lanes, teams.splits, index_count, size[0], inner});
    if (totals != nullptr) {
      merge_splits(backend, kind, totals.get(), elements, teams.splits, result.data(),
                   size_of(kind.dtype));
    }
    return result;
  }

 private:
  [[nodiscard]] bool is_sorted(const Array& indices, std::int64_t size,
                               const Backend& backend) const {
    return size == size_ && failures_ == backend.failures() && indices.size() == indices_.size() &&
           (indices.data() == indices_.data() ||
            std::memcmp(indices.data(), indices_.data(), indices.byte_count()) == 0);
  }

  // A stable counting sort. False if an index is outside the table.
  bool sort(const Array& indices, std::int64_t size, Backend& backend) {
    size_ = -1;
    const std::span<const std::int64_t> given = indices.values<std::int64_t>();
    const auto position = [&](std::int64_t index) { return index < 0 ? index + size : index; };
    std::vector<std::int64_t> starts(size + 1);
    for (const std::int64_t index : given) {
      if (index < -size || index >= size) return false;
      ++starts[position(index)];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<std::int64_t> order(given.size());
    for (std::int64_t i = std::ssize(given); i-- > 0;) order[--starts[position(given[i])]] = i;
    starts_ = backend.to_device(Array::view(starts));
    order_ = backend.to_device(Array::view(order));
    indices_ = indices.owned();
    failures_ = backend.failures();
    size_ = size;
    return true;
  }

  Array indices_;
  std::int64_t size_ = -1;
  std::uint64_t failures_ = 0;
  /// The updates of position p are order[starts[p]] and on, up to starts[p + 1].
  Array starts_;
  Array order_;
};

}  // namespace

// Threads would race for a row that repeats, so all but its last are left out.
void Backend::write_rows(const Array& table, std::span<const std::int64_t> positions,
                         const Array& rows) {
  std::vector<std::int64_t> targets(positions.begin(), positions.end());
  std::unordered_set<std::int64_t> seen;
  for (std::int64_t& target : targets | std::views::reverse)
    target = seen.insert(target).second ? target : -1;
  const Array places = to_device(Array::view(targets));
  const Array values = to_device(rows);
  const auto source = [&] {
    return kernel_source("T* table; const T* rows; const Index* places; Index count, width;", R"(
  const Index i = thread_number();
  if (i < a.count && a.places[i / a.width] >= 0) a.table[a.places[i / a.width] * a.width + i % a.width] = a.rows[i];
)",
                         table.dtype());
  };
  const std::int64_t count = rows.shape().element_count();
  launch(function("write_rows", static_cast<int>(table.dtype()), source), blocks_for(count),
         {word_of(table.data()), word_of(values.data()), word_of(places.data()), count,
          count / std::ssize(targets)});
}

DeviceOp make_scatter_on_device() { return Scatter(); }

std::optional<Array> gather_on_device(const Evaluation& op, Backend& backend) {
  const Array table = backend.to_device(op.input(0));
  const Array indices = backend.to_device(op.input(1));
  const auto axis = static_cast<int>(op.integer(0));
  const DType dtype = table.dtype();
  const Shape shape = with_axes(table.shape(), axis, 1, dims_of(indices.shape()));
  Array result = backend.allocate(shape, dtype);
  const AxisSplit split(table.shape(), axis);
  const auto [claim, report] = backend.fault_words();
  backend.launch(
      backend.function("gather", static_cast<int>(dtype), [&] { return gather_source(dtype); }),
      blocks_for(shape.element_count()),
      {word_of(result.data()), word_of(table.data()), word_of(indices.data()),
       shape.element_count(), indices.shape().element_count(), split.size, split.inner, claim,
       report, word_of(op.node.inputs[0])});
  return result;
}

std::optional<Array> search_on_device(const Evaluation& op, Backend& backend) {
  const Array tables = backend.to_device(op.input(0));
  const Array values = backend.to_device(op.input(1));
  const int batch_rank = tables.shape().rank() - 1;
  const std::span<const Dim> dims = dims_of(values.shape());
  if (!std::ranges::equal(dims_of(tables.shape()).first(batch_rank), dims.first(batch_rank))) {
    return std::nullopt;
  }
  const DType dtype = values.dtype();
  const std::int64_t count = values.shape().element_count();
  Array result = backend.allocate(values.shape(), DType::kInt64);
  backend.launch(
      backend.function("search", static_cast<int>(dtype), [&] { return search_source(dtype); }),
      blocks_for(count),
      {word_of(result.data()), word_of(tables.data()), word_of(values.data()), count,
       shape_of(dims.subspan(batch_rank)).element_count(), tables.shape()[batch_rank],
       op.integer(0)});
  return result;
}

}  // namespace stitch::detail::cuda
