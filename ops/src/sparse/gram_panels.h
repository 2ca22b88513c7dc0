#pragma once

#include "ops/src/sparse/gram_blocks.h"
#include "ops/src/sparse/lanes.h"
#include "support/lapack/blas.h"

// The arithmetic of one block of a Gram matrix.

namespace stitch::detail::sparse {

/// Rows of panels and strips are padded to whole tiles.
inline constexpr Index kTileColumns = 8;
constexpr Index in_whole_tiles(Index columns) {
  return (columns + kTileColumns - 1) / kTileColumns * kTileColumns;
}

/// The places of a block with p in [first, end), and those below the diagonal that make them a
/// rectangle. These p are all shared columns, or none is.
struct Strip {
  static constexpr Index kRows = 32;

  static Index count(const BlockShape& shape) {
    return (shape.left_only + kRows - 1) / kRows + (shape.shared + kRows - 1) / kRows;
  }

  Strip(const BlockShape& shape, Index index) {
    const Index unshared = (shape.left_only + kRows - 1) / kRows;
    first = index < unshared ? index * kRows : shape.left_only + (index - unshared) * kRows;
    end = std::min(first + kRows, index < unshared ? shape.left_only : shape.left());
    first_column = shape.first_partner(first);
    stride = in_whole_tiles(shape.columns() - first_column);
  }

  [[nodiscard]] std::size_t size() const { return std::size_t{end - first} * stride; }

  Index first;
  Index end;
  Index first_column;
  Index stride;
};

/// The rows of J and T in a block, as dense matrices.
template <class T>
class Panels {
 public:
  static std::size_t size(const GramBlock& block) {
    return block.row_count * (left_stride(block) + in_whole_tiles(block.right()));
  }

  /// `positions` has room for all parameters, and `memory` for `size(block)` elements.
  Panels(const GramBlocks& gram, const GramBlock& block, Index* positions, T* memory)
      : gram_(gram),
        block_(block),
        positions_(positions),
        left_(memory),
        right_(memory + block.row_count * left_stride(block)),
        left_stride_(left_stride(block)),
        right_stride_(in_whole_tiles(block.right())) {
    Index position = 0;
    for (const Index column : gram.columns_of(block)) positions[column] = position++;
  }

  /// Says whether those rows are finite.
  [[nodiscard]] bool fill(Index first, Index end) const {
    const std::span left(left_ + first * left_stride_, left_ + end * left_stride_);
    const std::span right(right_ + first * right_stride_, right_ + end * right_stride_);
    std::ranges::fill(left, T{0});
    std::ranges::fill(right, T{0});
    for (Index k = first; k < end; ++k) fill_row(k);
    return are_finite(left.data(), left.size()) && are_finite(right.data(), right.size());
  }

  /// Writes that strip of J' T + T' J. The second term lies within the shared columns.
  void multiply(const Strip& strip, bool is_finite, T* result) const {
    // With fewer rows, BLAS spends as long on packing the panels as on their product.
    constexpr Index kMinRowsForBlas = 64;
    if (!is_finite) return multiply_entries(strip, result);
    if (block_.row_count >= kMinRowsForBlas) return multiply_by_blas(strip, result);
    constexpr Index kTileRows = 4;
    for (Index column = 0; column < strip.stride; column += kTileColumns) {
      const Index q = strip.first_column + column;
      const Index end = std::min(strip.end, q + kTileColumns);
      T* tile = result + column;
      Index p = strip.first;
      for (; p + kTileRows <= end; p += kTileRows, tile += std::size_t{kTileRows} * strip.stride) {
        multiply_tile<kTileRows>(p, q, tile, strip.stride);
      }
      for (; p < end; ++p, tile += strip.stride) multiply_tile<1>(p, q, tile, strip.stride);
    }
  }

 private:
  static std::size_t left_stride(const BlockShape& shape) {
    return std::size_t{shape.left_only} + in_whole_tiles(shape.shared);
  }
  // The elements of row k of each panel, from that column of the block on.
  [[nodiscard]] T* left(Index k, Index p) const { return left_ + k * left_stride_ + p; }
  [[nodiscard]] T* right(Index k, Index q) const {
    return right_ + k * right_stride_ + (q - block_.left_only);
  }

  void fill_row(Index k) const {
    const Index row = gram_.rows_of(block_)[k];
    const Index* positions = positions_;
    const Index skipped = block_.left_only;
    T* own = left(k, 0);
    T* sums = right(k, skipped);
    const T* value = gram_.jacobian.values<T>(row);
    for (const Index column : gram_.jacobian.columns(row)) own[positions[column]] = *value++;
    const T* factors = gram_.middle.values<T>(row);
    if (k < block_.symmetric_rows) {
      return add_multiple(2 * factors[0], own + skipped, in_whole_tiles(block_.shared), sums);
    }
    for (const Index inner : gram_.middle.columns(row)) {
      const T factor = *factors++;
      value = gram_.jacobian.values<T>(inner);
      for (const Index column : gram_.jacobian.columns(inner)) {
        sums[positions[column] - skipped] += factor * *value++;
      }
    }
  }

  template <Index kRows>
  void multiply_tile(Index p, Index q, T* result, std::size_t stride) const {
    using L = Lanes<T>;
    constexpr Index kVectors = kTileColumns / L::kCount;
    typename L::Vector sums[kRows * kVectors] = {};
    const auto add_products = [&](const T* a, std::size_t a_stride, const T* b,
                                  std::size_t b_stride, Index depth) {
      for (; depth > 0; --depth, a += a_stride, b += b_stride) {
#pragma GCC unroll 8
        for (Index i = 0; i < kRows * kVectors; ++i) {
          sums[i] += a[i / kVectors] * L::at(b + i % kVectors * L::kCount);
        }
      }
    };
    add_products(left(0, p), left_stride_, right(0, q), right_stride_, block_.row_count);
    const Index k = block_.symmetric_rows;
    if (k < block_.row_count && p >= block_.left_only && q < block_.left()) {
      add_products(right(k, p), right_stride_, left(k, q), left_stride_, block_.row_count - k);
    }
#pragma GCC unroll 8
    for (Index i = 0; i < kRows * kVectors; ++i) {
      L::at(result + i / kVectors * stride + i % kVectors * L::kCount) = sums[i];
    }
  }

  void multiply_by_blas(const Strip& strip, T* result) const {
    const auto of_left = [&](Index k, Index p) {
      return blas::Factor<T>{left(k, p), static_cast<std::int64_t>(left_stride_)};
    };
    const auto of_right = [&](Index k, Index q) {
      return blas::Factor<T>{right(k, q), static_cast<std::int64_t>(right_stride_)};
    };
    const Index p = strip.first;
    const Index q = strip.first_column;
    blas::multiply(of_left(0, p).transposed(), of_right(0, q),
                   {strip.end - p, block_.columns() - q, block_.row_count}, result, strip.stride);
    const Index k = block_.symmetric_rows;
    if (k == block_.row_count || p < block_.left_only) return;
    blas::multiply_add(of_right(k, p).transposed(), of_left(k, q),
                       {strip.end - p, block_.left() - q, block_.row_count - k}, result,
                       strip.stride);
  }

  // Without the padding, whose zeros would spread an infinity or a NaN to other elements.
  void multiply_entries(const Strip& strip, T* result) const {
    std::fill_n(result, strip.size(), T{0});
    for (Index k = 0; k < block_.row_count; ++k) {
      const Index row = gram_.rows_of(block_)[k];
      std::vector<char> in_left(block_.columns());
      std::vector<char> in_right(block_.columns());
      for (const Index column : gram_.jacobian.columns(row)) in_left[positions_[column]] = 1;
      gram_.for_each_right_column(row, [&](Index column) { in_right[positions_[column]] = 1; });
      const bool has_second_term = k >= block_.symmetric_rows;
      for (Index p = strip.first; p < strip.end; ++p) {
        T* sum = result + std::size_t{p - strip.first} * strip.stride;
        for (Index q = strip.first_column; q < block_.columns(); ++q, ++sum) {
          if (in_left[p] && in_right[q]) *sum += *left(k, p) * *right(k, q);
          if (has_second_term && in_right[p] && in_left[q]) *sum += *right(k, p) * *left(k, q);
        }
      }
    }
  }

  const GramBlocks& gram_;
  const GramBlock& block_;
  const Index* positions_;
  T* left_;
  T* right_;
  std::size_t left_stride_;
  std::size_t right_stride_;
};

}  // namespace stitch::detail::sparse
