#pragma once

#include "gradients/src/activity.h"

namespace stitch::detail {

/// Whether the second derivatives of an op in its active operands may be other than zero.
bool is_curved(const Node& node, const Activity& activity);
/// Whether nothing says which elements of its operands an element of its result depends on.
bool is_opaque(const Node& node, const Activity& activity);
/// The nodes whose tangents give that of `node`.
std::vector<const Node*> tangent_sources(const Node& node, const Activity& activity);

/// What will become of a node's tangents. It decides their form.
struct Use {
  bool is_reached = false;  ///< Derivatives of the outputs flow through it.
  bool is_needed = false;   ///< Something reads its tangents.
  bool feeds_curved_op = false;
  bool leads_to_opaque_op = false;
};

/// What is made of the tangents of the outputs.
enum class Goal : std::uint8_t {
  kHessian,      ///< Nothing: the terms come from the curved ops on the way.
  kJacobian,     ///< They are the result.
  kGaussNewton,  ///< Their products are.
};

/// An array of this many elements may get a tangent for each.
inline constexpr std::int64_t kMostSplitElements = 16;
inline bool can_split(const Node& node) {
  return !node.type->is_tuple && node.shape().is_static() &&
         node.shape().element_count() <= kMostSplitElements;
}

/// Whether a Hessian is cheaper by products with all directions at once. That is so for a long
/// calculation on scalars that each depend on many of a few parameters: its terms would be computed
/// one by one, but its directions side by side.
bool favours_directions(const Activity& activity, std::int64_t parameter_count);

NodeMap<Use> find_uses(const Activity& activity, std::span<const Value> outputs, Goal goal);

}  // namespace stitch::detail
