#pragma once

#include "ops/src/sparse/gram_blocks.h"
#include "ops/src/sparse/lanes.h"
#include "support/lapack/blas.h"

// The arithmetic of one block of a Gram matrix.

namespace stitch::detail::sparse {

/// The places of a block with p in [first, end), and those below the diagonal that make them a
/// rectangle. Narrow strips waste less, and wide ones suit BLAS.
struct Strip {
  static constexpr Index kRows = 32;

  Strip(const BlockShape& shape, Index first_row)
      : first(first_row),
        end(std::min(first_row + kRows, shape.left())),
        first_column(shape.first_partner(first_row)),
        width(shape.columns() - first_column) {}

  [[nodiscard]] std::size_t size() const { return std::size_t{end - first} * width; }

  Index first;
  Index end;
  Index first_column;
  Index width;
};

/// The rows of J and T in a block, as dense matrices.
template <class T>
class Panels {
 public:
  static std::size_t size(const GramBlock& block) {
    return block.row_count * (std::size_t{block.left()} + block.right());
  }

  /// `positions` has room for all parameters, and `memory` for `size(block)` elements.
  Panels(const GramBlocks& gram, const GramBlock& block, Index* positions, T* memory)
      : gram_(gram),
        block_(block),
        positions_(positions),
        left_(memory),
        right_(memory + std::size_t{block.row_count} * block.left()) {
    Index position = 0;
    for (const Index column : gram.columns_of(block)) positions[column] = position++;
  }

  void fill_row(Index k) const {
    const Index row = gram_.rows_of(block_)[k];
    T* left = left_ + std::size_t{k} * block_.left();
    T* right = right_ + std::size_t{k} * block_.right();
    std::fill_n(left, block_.left(), T{0});
    std::fill_n(right, block_.right(), T{0});
    const T* value = gram_.jacobian.values<T>(row);
    for (const Index column : gram_.jacobian.columns(row)) left[positions_[column]] = *value++;
    const T* factors = gram_.middle.values<T>(row);
    const Index skipped = block_.left_only;
    if (k < block_.symmetric_rows) {
      return add_multiple(2 * factors[0], left + skipped, block_.shared, right);
    }
    for (const Index inner : gram_.middle.columns(row)) {
      const T factor = *factors++;
      value = gram_.jacobian.values<T>(inner);
      for (const Index column : gram_.jacobian.columns(inner)) {
        right[positions_[column] - skipped] += factor * *value++;
      }
    }
  }

  /// Writes that strip of J' T + T' J.
  void multiply(const Strip& strip, T* result) const {
    multiply_panels(strip, result);
    if (block_.row_count > 1 && !are_finite(result, strip.size())) multiply_entries(strip, result);
  }

 private:
  // The second term lies within the shared columns.
  void multiply_panels(const Strip& strip, T* result) const {
    const blas::Factor<T> left{left_, block_.left()};
    const blas::Factor<T> right{right_, block_.right()};
    const Index start = strip.first_column;
    const Index skipped = block_.left_only;
    std::fill_n(result, strip.size(), T{0});
    add_product(left.from(0, strip.first), right.from(0, start - skipped),
                {strip.end - strip.first, strip.width, block_.row_count}, result, strip.width);
    const Index symmetric = block_.symmetric_rows;
    if (symmetric == block_.row_count || start >= strip.end) return;
    add_product(right.from(symmetric, start - skipped), left.from(symmetric, start),
                {strip.end - start, block_.left() - start, block_.row_count - symmetric},
                result + std::size_t{start - strip.first} * strip.width, strip.width);
  }

  // The same without the padding, whose zeros would spread an infinity or a NaN to other elements.
  void multiply_entries(const Strip& strip, T* result) const {
    std::fill_n(result, strip.size(), T{0});
    const Index skipped = block_.left_only;
    for (Index k = 0; k < block_.row_count; ++k) {
      const Index row = gram_.rows_of(block_)[k];
      std::vector<char> in_left(block_.columns());
      std::vector<char> in_right(block_.columns());
      for (const Index column : gram_.jacobian.columns(row)) in_left[positions_[column]] = 1;
      gram_.for_each_right_column(row, [&](Index column) { in_right[positions_[column]] = 1; });
      const T* left = left_ + std::size_t{k} * block_.left();
      const T* right = right_ + std::size_t{k} * block_.right();
      const bool has_second_term = k >= block_.symmetric_rows;
      for (Index p = strip.first; p < strip.end; ++p) {
        T* sums = result + std::size_t{p - strip.first} * strip.width;
        for (Index q = strip.first_column; q < block_.columns(); ++q, ++sums) {
          if (in_left[p] && in_right[q]) *sums += left[p] * right[q - skipped];
          if (has_second_term && in_right[p] && in_left[q]) *sums += right[p - skipped] * left[q];
        }
      }
    }
  }

  // result += a' b.
  static void add_product(const blas::Factor<T>& a, const blas::Factor<T>& b,
                          const blas::ProductSize& size, T* result, std::int64_t stride) {
    // Below these, packing the factors costs BLAS more than it gains.
    constexpr std::int64_t kMinReuse = 3;
    constexpr std::int64_t kMinMultiplications = 1024;
    if (std::min(size.rows, size.depth) >= kMinReuse &&
        size.rows * size.columns * size.depth >= kMinMultiplications) {
      return blas::multiply_add(a.transposed(), b, size, result, stride);
    }
    for (std::int64_t p = 0; p < size.rows; ++p) {
      for (std::int64_t k = 0; k < size.depth; ++k) {
        add_multiple(*a.at(k, p), b.at(k, 0), size.columns, result + p * stride);
      }
    }
  }

  const GramBlocks& gram_;
  const GramBlock& block_;
  const Index* positions_;
  T* left_;
  T* right_;
};

}  // namespace stitch::detail::sparse
