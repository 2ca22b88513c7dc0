#pragma once

#include <algorithm>

#include "ops/src/sparse/compressed.h"

// The structure of H = J' (M + M') J.
//
// An entry of M between two parameters is an entry of H. Any other is given to one of its two
// variables, its outer row r. With T_r = sum_s M_rs J_s, these add J_r' T_r + T_r' J_r to H. Outer
// rows with nearly the same columns are amalgamated into dense blocks, as the supernodes of a
// sparse factorisation are (Ashcraft and Grimes, ACM TOMS 15, 291, 1989).

namespace stitch::detail::sparse {

/// The entries of M that are not between two parameters, in their outer rows. Of two variables, the
/// outer one has the greater rank.
RowMatrix outer_rows(const Evaluation& op, const ProductKeys& keys, const RowMatrix& jacobian,
                     std::span<const Index> ranks);

/// A block has first the columns that only its rows of J have, then those that both J and T have,
/// then those of T alone. Its places are the pairs (p, q) of a column of J and one of T with p <=
/// q.
struct BlockShape {
  Index left_only = 0;
  Index shared = 0;
  Index right_only = 0;

  [[nodiscard]] Index left() const { return left_only + shared; }
  [[nodiscard]] Index right() const { return shared + right_only; }
  [[nodiscard]] Index columns() const { return left() + right_only; }
  /// The first q that goes with p.
  [[nodiscard]] Index first_partner(Index p) const { return std::max(p, left_only); }
  /// Places are counted by p, and then by q.
  [[nodiscard]] std::size_t places_before(Index p) const {
    const std::size_t steps = first_partner(p) - left_only;
    return std::size_t{p} * right() - (steps * steps - steps) / 2;
  }
  [[nodiscard]] std::size_t place(Index p, Index q) const {
    return places_before(p) + q - first_partner(p);
  }
  [[nodiscard]] std::size_t places() const { return places_before(left()); }
};

struct GramBlock : BlockShape {
  Index first_row;
  Index row_count;
  /// How many rows at the start meet only themselves in M, so that J_r' T_r is symmetric.
  Index symmetric_rows;
  std::size_t first_column;
  /// Neighbours with the same columns share their places.
  std::size_t first_place;
  /// Roughly, in instructions.
  double cost;
};

/// A column's position in a block.
struct Membership {
  Index block;
  Index position;
};

struct GramBlocks {
  /// Within each of its three groups, the columns of a block rise, or if `are_falling` fall.
  GramBlocks(const Evaluation& op, const ProductKeys& keys, Index max_rows, bool are_falling);

  [[nodiscard]] std::span<const Index> rows_of(const GramBlock& block) const {
    return {rows.data() + block.first_row, block.row_count};
  }
  [[nodiscard]] std::span<const Index> columns_of(const GramBlock& block) const {
    return {columns.data() + block.first_column, block.columns()};
  }
  /// Calls visit(column) at least once for each column of T_row.
  template <class Visit>
  void for_each_right_column(Index row, const Visit& visit) const {
    jacobian.for_each_column_of(middle.columns(row), visit);
  }
  /// For each parameter.
  [[nodiscard]] Buckets<Membership> memberships() const;

  /// Calls visit(q, column) for each position that shares a place with that of `member`, and whose
  /// column is in [first, last].
  template <class Visit>
  void for_each_partner(const Membership& member, Index first, Index last,
                        const Visit& visit) const {
    const GramBlock& block = blocks[member.block];
    const Index* own = columns.data() + block.first_column;
    const Index end = member.position < block.left() ? block.columns() : block.left();
    for (Index q = member.position < block.left_only ? block.left_only : 0; q < end; ++q) {
      if (own[q] - first <= last - first) visit(q, own[q]);
    }
  }

  RowMatrix jacobian;
  RowMatrix middle;  ///< From `outer_rows`.
  std::vector<GramBlock> blocks;
  std::vector<Index> rows;
  std::vector<Index> columns;
  std::size_t place_count = 0;
};

}  // namespace stitch::detail::sparse
