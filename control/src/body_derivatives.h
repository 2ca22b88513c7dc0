#pragma once

#include <functional>

#include "control/src/lists.h"
#include "graph/src/primitive.h"

// Derivatives of a body that is inlined at given arguments. They are partial: the arguments count
// as independent, even if they are one node or depend on each other.

namespace stitch::detail {

struct Pushed {
  Values results;
  Values tangents;  ///< Empty ones are zero.
};

/// One tangent per argument, empty for zero.
Pushed push_through(const Subgraph& body, const Graph& graph, Values arguments,
                    std::span<const Value> tangents);

/// What reverse mode needs for one argument.
enum class Want : std::uint8_t { kNothing, kCotangent, kMaskedCotangent };
/// For the operands from `first` on.
std::vector<Want> wants_of(const VjpContext& op, std::size_t first);

/// From one cotangent per result to one per argument.
std::vector<Masked> pull_through(const Subgraph& body, const Graph& graph, Values arguments,
                                 std::span<const Want> wants, std::span<const Masked> cotangents);

/// Applies the transpose of `linear`, a function of values like `likes`, to `seeds`.
std::vector<Masked> apply_transpose(const std::function<Values(const Values&)>& linear,
                                    std::span<const Value> likes, std::span<const Masked> seeds);

/// The mask of a cotangent as a bool value, even if it is empty or has none.
Value mask_of(const Masked& cotangent, const Value& sibling);

}  // namespace stitch::detail
