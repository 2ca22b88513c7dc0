#include <algorithm>
#include <utility>

#include "ops/src/chunks.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/shapes/strided.h"
#include "support/lapack/blas.h"

// A large product is cut into tiles for the session's threads. The cuts depend on the sizes alone,
// so the bits do not depend on the threads.

namespace stitch::detail {
namespace {

using blas::Factor;
using blas::ProductSize;

constexpr std::int64_t kMaxTiles = 32;
// In smaller tiles BLAS spends too much of its time on packing the operands.
constexpr std::int64_t kMinTileEdge = 128;
constexpr std::int64_t kMinTileDepth = 512;
constexpr double kMinTileCost = 1 << 21;
constexpr std::int64_t kMinSymmetricEdge = 48;
constexpr std::int64_t kTileAlignment = 16;
// Loading an element takes about as long as this many multiplications.
constexpr double kLoadCost = 16;

double cost_of(const ProductSize& size) {
  const auto rows = static_cast<double>(size.rows);
  const auto columns = static_cast<double>(size.columns);
  return (rows * columns + kLoadCost * (rows + columns)) * static_cast<double>(size.depth);
}

std::int64_t parts(std::int64_t size, std::int64_t part) { return (size + part - 1) / part; }

ProductSize tile_size(ProductSize tile, std::int64_t count) {
  const auto halve = [](std::int64_t& size) {
    size = parts(size, 2 * kTileAlignment) * kTileAlignment;
  };
  for (; count < kMaxTiles && cost_of(tile) >= 2 * kMinTileCost; count *= 2) {
    std::int64_t& edge = tile.rows >= tile.columns ? tile.rows : tile.columns;
    if (edge >= 2 * kMinTileEdge) {
      halve(edge);
    } else if (tile.depth >= 2 * kMinTileDepth) {
      halve(tile.depth);
    } else {
      break;
    }
  }
  return tile;
}

// The leading axes of the result, and how far each operand's matrices lie apart along them.
struct Batch {
  explicit Batch(const Evaluation& op) : rank(op.node.shape().rank() - 2) {
    dims.fill(kDynamic);
    for (std::size_t i = 0; i < 2; ++i) {
      const Shape& shape = op.input(i).shape();
      const Strides own = row_major_strides(shape);
      for (int axis = 0; axis < shape.rank() - 2; ++axis) {
        if (op.node.input(i).shape()[axis] == 1) continue;
        const int place = rank + 2 - shape.rank() + axis;
        if (dims[place] != kDynamic && dims[place] != shape[axis]) op.fail_shape(kBatchMismatch);
        dims[place] = shape[axis];
        strides[i][place] = own[axis];
      }
    }
    std::ranges::replace(dims, kDynamic, 1);
    for (const Dim dim : dims) count *= dim;
  }

  [[nodiscard]] bool is_shared(std::size_t operand) const { return strides[operand] == Strides{}; }

  [[nodiscard]] std::int64_t offset(std::size_t operand, std::int64_t entry) const {
    std::int64_t total = 0;
    for (int axis = rank - 1; axis >= 0 && entry != 0; entry /= dims[axis--]) {
      total += entry % dims[axis] * strides[operand][axis];
    }
    return total;
  }

  int rank;
  std::array<Dim, Shape::kMaxRank> dims{};
  std::array<Strides, 2> strides{};
  std::int64_t count = 1;
};

template <class T>
class Product {
 public:
  Product(const Evaluation& op, const Batch& batch, const ProductSize& size)
      : batch_(batch), size_(size), count_(batch.count), a_(factor(op, 0)), b_(factor(op, 1)) {
    merge_batch();
    tile_ = tile_size(size_, count_);
  }

  // Cuts in depth give layers of partial results, which are added in order.
  void compute(Runtime& runtime, T* result) const {
    if (is_worth_mirroring()) {
      return blocked<T>(runtime, size_.rows).symmetric_product(a_, size_.depth, result);
    }
    const std::int64_t layers = parts(size_.depth, tile_.depth);
    const std::int64_t elements = count_ * size_.rows * size_.columns;
    const std::int64_t tiles =
        count_ * parts(size_.rows, tile_.rows) * parts(size_.columns, tile_.columns);
    if (layers * tiles == 1) return blas::multiply(a_, b_, size_, result, size_.columns);
    Array spare = Array::uninitialized({layers - 1, elements}, dtype_of<T>());
    T* further = spare.mutable_values<T>().data();
    for_each_chunk(runtime, layers * tiles, cost_of(tile_) / kLoadCost,
                   [&](std::int64_t first, std::int64_t end) {
                     runtime.check_cancelled();
                     for (std::int64_t i = first; i < end; ++i) {
                       const std::int64_t layer = i / tiles;
                       compute_tile(i % tiles, layer * tile_.depth,
                                    layer == 0 ? result : further + (layer - 1) * elements);
                     }
                   });
    for (std::int64_t layer = 1; layer < layers; ++layer, further += elements) {
      for (std::int64_t i = 0; i < elements; ++i) result[i] += further[i];
    }
  }

 private:
  static Factor<T> factor(const Evaluation& op, std::size_t operand) {
    const Array& array = op.input(operand);
    return {array.values<T>().data(), column_count(array.shape()), op.integer(operand) != 0};
  }

  // A matrix times its own transpose. A deep one with few rows is better cut in depth.
  [[nodiscard]] bool is_worth_mirroring() const {
    return count_ == 1 && a_.data == b_.data && a_.stride == b_.stride &&
           a_.is_transposed != b_.is_transposed && size_.rows == size_.columns &&
           size_.rows >= kMinSymmetricEdge && size_.depth >= kMinSymmetricEdge &&
           (size_.depth < 2 * kMinTileDepth || size_.depth <= 4 * size_.rows);
  }

  // Many rows or columns times one matrix are one product, as in a Hessian of a linear model.
  void merge_batch() {
    if (count_ == 1 || count_ > blas::kMaxSize / size_.rows) return;
    if (batch_.is_shared(1) && (!a_.is_transposed || size_.rows == 1)) {
      a_ = {a_.data, size_.depth, false};
      size_.rows *= std::exchange(count_, 1);
    } else if (batch_.is_shared(0) && size_.columns == 1) {
      b_ = std::exchange(a_, {b_.data, size_.depth, false}).transposed();
      size_ = {std::exchange(count_, 1), size_.rows, size_.depth};
    }
  }

  void compute_tile(std::int64_t index, std::int64_t depth, T* result) const {
    const std::int64_t across = parts(size_.columns, tile_.columns);
    const std::int64_t down = parts(size_.rows, tile_.rows);
    const std::int64_t column = index % across * tile_.columns;
    const std::int64_t row = index / across % down * tile_.rows;
    const std::int64_t entry = index / across / down;
    Factor<T> a = a_.from(row, depth);
    Factor<T> b = b_.from(depth, column);
    a.data += batch_.offset(0, entry);
    b.data += batch_.offset(1, entry);
    const ProductSize size{std::min(tile_.rows, size_.rows - row),
                           std::min(tile_.columns, size_.columns - column),
                           std::min(tile_.depth, size_.depth - depth)};
    blas::multiply(a, b, size, result + (entry * size_.rows + row) * size_.columns + column,
                   size_.columns);
  }

  const Batch& batch_;
  ProductSize size_;
  ProductSize tile_{};
  std::int64_t count_;
  Factor<T> a_;
  Factor<T> b_;
};

}  // namespace

Array evaluate_matmul(const Evaluation& op) {
  const auto [rows, depth] = matrix_dims(op.input(0).shape(), op.integer(0));
  const auto [right_depth, columns] = matrix_dims(op.input(1).shape(), op.integer(1));
  if (depth != right_depth) op.fail_shape(kDepthMismatch);
  const ProductSize size{rows, columns, depth};
  if (std::max({rows, columns, depth}) > blas::kMaxSize)
    op.fail_shape("a matrix has more than 2^31 - 1 rows or columns");

  const Batch batch(op);
  std::array dims = batch.dims;
  dims[batch.rank] = rows;
  dims[batch.rank + 1] = columns;
  const Shape shape = shape_of(std::span(dims).first(batch.rank + 2));
  if (depth == 0 || shape.element_count() == 0) return Array::zeros(shape, op.node.dtype());
  Array result = Array::uninitialized(shape, op.node.dtype());
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    Product<T>(op, batch, size).compute(op.runtime, result.mutable_values<T>().data());
  });
  return result;
}

}  // namespace stitch::detail
