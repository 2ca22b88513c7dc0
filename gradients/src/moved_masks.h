#pragma once

#include "graph/src/primitive.h"

// How masks pass ops that are not element-wise. A mask moves as the elements do, so the op's own
// rule finds it from a count of ones. Axes that the op leaves alone keep a size of 1, which makes
// most masks far smaller than their arrays. Masks are bool values here, and an empty one is true.

namespace stitch::detail {

/// Whether an op that moves elements may leave some of its operand out.
bool is_cut(const Node& node);

/// For such an op: how many live elements of the result come from each element of the operand.
Value use_counts(const Node& cut, const Value& is_live);

/// For any other op that moves elements, but a broadcast: the mask of an operand's cotangent.
Value mask_of_operand(const Node& node, std::size_t operand, const Value& is_live);

/// For an op that moves elements: the mask of the result's tangent.
Value mask_of_result(const Node& node, std::span<const Masked> tangents);

/// Whether a mask is the same along `count` axes, from `first` on, of a value with `rank` axes.
bool is_uniform_along(const Value& is_live, int rank, int first, int count);

/// `Rules::coupled`, for a mask of any rank, and fit for the shape of `to`.
Value coupled_mask(const Node& node, std::size_t from, const Value& is_live, std::size_t to);

/// A sum of products again, with zeros in those elements of the operands, all but `kept`, that meet
/// no live element of `from`. A NaN there then cannot spread.
Value without_dead_factors(const Node& node, std::size_t from, const Value& is_live,
                           std::size_t kept);

}  // namespace stitch::detail
