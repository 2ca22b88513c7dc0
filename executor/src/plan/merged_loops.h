#pragma once

#include "executor/src/plan/lowering.h"

// Derivatives repeat a loop: to record its states, and with tangents. Only the planner sees which
// of these a run needs, so it is here that they become one again.

namespace stitch::detail {

/// `lowered` again in a new graph. Loops that go the same way and share work are merged, constants
/// move into their bodies, and they lose the states, outputs and operands that nothing needs.
Lowered with_merged_loops(const Lowered& lowered);

}  // namespace stitch::detail
