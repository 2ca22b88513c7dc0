#pragma once

#include <functional>

#include "gradients/src/vectorize.h"
#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// Derivatives of a body that is inlined at given arguments. They are partial: the arguments count
// as independent, even if they are one node or depend on each other.

namespace stitch::detail {

struct Pushed {
  Values results;
  std::vector<Masked> tangents;
};

/// One tangent per argument.
Pushed push_through(const Subgraph& body, const Graph& graph, Values arguments,
                    std::span<const Masked> tangents);

/// What reverse mode needs for one argument.
enum class Want : std::uint8_t { kNothing, kCotangent, kMaskedCotangent };
/// For the operands from `first` on.
std::vector<Want> wants_of(const VjpContext& op, std::size_t first);
/// `operands`, which stand for those from `first` on, with holes where no cotangent is wanted.
Values wanted_only(const VjpContext& op, Values operands, std::size_t first = 0);

/// From one cotangent per result to one per argument.
std::vector<Masked> pull_through(const Subgraph& body, const Graph& graph, Values arguments,
                                 std::span<const Want> wants, std::span<const Masked> cotangents);

/// Derivatives with the shapes of `likes`, in which a dynamic size may have become static.
std::vector<Masked> conformed(std::span<const Masked> derivatives, std::span<const Value> likes);

/// A derivative and its mask go through a body as two values, with holes. This joins them again.
std::vector<Masked> as_pairs(const Values& values);
/// The mask of a derivative as a bool value, even if it is empty or has none.
Value mask_of(const Masked& derivative, const Value& sibling);

}  // namespace stitch::detail
