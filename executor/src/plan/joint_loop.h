#pragma once

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// Which parts of a loop a run needs.
struct LoopUse {
  /// `results` has the elements of the loop's tuple that are read.
  LoopUse(const Node& loop, std::vector<bool> results);

  /// Also the states that others depend on, and what has effects.
  std::vector<bool> results;
  /// Per parameter of the step.
  std::vector<bool> parameters;
};

struct LoopMember {
  const Node* loop;
  const LoopUse* use;
  /// In the graph that gets the joint loop, without the length. Those not in use are empty.
  Values arguments;
};

/// Makes one loop that does the work of all `members`, and each shared part of it once. They make
/// the same trips, and the first has the condition, if there is one. Gives the results of each,
/// with holes for those not in use.
std::vector<Values> make_joint_loop(const Value& length, std::span<const LoopMember> members);

/// Whether a node of a body stands for its first operand and nothing else.
bool is_idle_marker(const Node& node);

}  // namespace stitch::detail
