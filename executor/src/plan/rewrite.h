#pragma once

#include <optional>
#include <span>

#include "ops/src/primitives.h"

namespace stitch::detail {

/// A rule that replaces a node of the planner's graph by something simpler. It is written in
/// ordinary ops, whose nodes are rewritten in turn.
struct Rewrite {
  std::string_view name;
  /// Null to be tried on every op.
  const Primitive* op;
  /// Returns an empty Value if the rule does not apply.
  Value (*apply)(const Value& node);
};

/// What a run means: symbolic zeros cancel everything, and round trips are exact. Always applied.
std::span<const Rewrite> semantic_rewrites();
/// These change results by the sign of a zero at most, unless a rule says otherwise.
std::span<const Rewrite> algebraic_rewrites();
/// These move and drop broadcasts, slices and the like, and change no result.
std::span<const Rewrite> layout_rewrites();
/// These turn arrays of a few columns into vectors, which fuse.
std::span<const Rewrite> column_rewrites();
/// These give single ops a faster form.
std::span<const Rewrite> op_rewrites();
/// These spell ops that a GPU lacks in those that it has.
std::span<const Rewrite> device_rewrites();
/// These make ops that a GPU lacks.
std::span<const Rewrite> cpu_rewrites();
/// These suit a body that is compiled whole.
std::span<const Rewrite> routine_rewrites();

/// The scalar that all of `node` is a copy of, or null.
inline const Node* uniform_source(const Node& node) {
  const Node& source = node.is(kBroadcast) ? node.input(0) : node;
  return source.shape().is_scalar() && !source.type->is_tuple ? &source : nullptr;
}

inline bool is_symbolic_zero(const Node& node) {
  const Node* source = uniform_source(node);
  return source != nullptr && source->is(kZero);
}

/// Whether `node` is that scalar constant.
inline bool is_number(const Node& node, double number) {
  if (node.is(kZero)) return number == 0;
  return node.is(kConstant) && node.shape().is_scalar() && node.attributes->array.item() == number;
}

}  // namespace stitch::detail
