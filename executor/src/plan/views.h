#pragma once

#include "executor/src/plan/plan.h"

namespace stitch::detail {

/// Whether a broadcast only stretches, and does not also assert that two sizes are equal.
bool is_plain_broadcast(const Node& node);

/// Whether `node` only picks elements of operand 0 at regular distances, so that a loop can read
/// them in place.
bool is_view(const Node& node);

/// Whether `node` is a padding or a concatenation whose parts a loop can read in place, each where
/// it applies.
bool has_parts(const Node& node);

/// One of the arrays that a view is made of.
struct Piece {
  /// The piece applies where 0 <= position < size.
  struct Bound {
    View::BaseAxis position;
    std::int64_t size;
    bool is_passed;  ///< Whether any position is beyond the end.
    const Node* whole;
  };

  View view;
  std::vector<Bound> bounds;
};

/// Follows the views that `looks_through` allows down to their bases. Where no piece applies,
/// `node` is zero. Its axes are the last of `rank`, as in broadcasting. Appends what is known of
/// their sizes to `sizes`.
std::vector<Piece> resolve_pieces(const Node& node, int rank, std::vector<SizeSource>& sizes,
                                  const std::function<bool(const Node&)>& looks_through);
/// For a node that is taken to have no parts.
View resolve_view(const Node& node, int rank);

/// The scalars that `node` is put together from, in order, or nothing if it is not.
std::vector<const Node*> packed_scalars(const Node& node);

}  // namespace stitch::detail
