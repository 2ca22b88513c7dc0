#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "fit/src/solve/factor/pattern.h"

namespace stitch::fit::numeric {

/// The most elements of a factor: 2 GB, of which a fit keeps several.
inline constexpr std::size_t kLargestFactor = std::size_t{1} << 28U;

/// Consecutive columns of a factor that are stored as if they had entries in the same rows, so that
/// BLAS can work on them. At `offset` lies their square on the diagonal, row by row. It is followed
/// by the *panel*: the part below the square, column by column.
struct Supernode {
  Index first = 0;
  Index width = 0;
  /// Those of the panel, rising.
  std::vector<Index> rows;
  std::size_t offset = 0;

  [[nodiscard]] Index end() const { return first + width; }
  [[nodiscard]] std::size_t panel() const { return offset + std::size_t{width} * width; }
};

/// The order in which the rows of a pattern are eliminated, and the layout of the factor. Rows and
/// columns of the factor are counted in that order. See Davis, Direct Methods for Sparse Linear
/// Systems (2006), chapter 4.
struct Elimination {
  /// Throws TooManyEntries above kLargestFactor.
  explicit Elimination(const Pattern& pattern);

  /// For each row of the pattern, its row in the factor.
  std::vector<Index> positions;
  std::vector<Supernode> supernodes;
  /// For each column of the factor, its supernode.
  std::vector<Index> owners;
  /// For each entry of the pattern, its place among the factor's elements.
  std::vector<Index> places;
  std::size_t element_count = 0;

  /// Calls `visit(a, b, place)` for each b <= a, where `place` is that of the factor's element in
  /// row `node.rows[a]` and column `node.rows[b]`. Eliminating `node` changes just those.
  template <class Visit>
  void for_each_update(const Supernode& node, Visit visit) const {
    const std::vector<Index>& rows = node.rows;
    for (std::size_t first = 0, end = 0; first < rows.size(); first = end) {
      const Supernode& target = supernodes[owners[rows[first]]];
      for (; end < rows.size() && rows[end] < target.end(); ++end) {
        const std::size_t row =
            target.offset + std::size_t{rows[end] - target.first} * target.width;
        for (std::size_t b = first; b <= end; ++b) visit(end, b, row + (rows[b] - target.first));
      }
      auto next = target.rows.begin();
      for (std::size_t a = end; a < rows.size(); ++a, ++next) {
        if (*next != rows[a]) next = std::lower_bound(next, target.rows.end(), rows[a]);
        const std::size_t row = target.panel() + (next - target.rows.begin());
        for (std::size_t b = first; b < end; ++b) {
          visit(a, b, row + (rows[b] - target.first) * target.rows.size());
        }
      }
    }
  }
};

}  // namespace stitch::fit::numeric
