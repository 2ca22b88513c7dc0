#pragma once

#include "control/src/trace.h"
#include "graph/src/primitive.h"

// Ops that run one of their bodies once. A checkpoint is a cond with one branch and no condition.

namespace stitch::detail {

/// Operands: the condition, then the arguments. Bodies: if true, if false.
extern const Primitive kCond;
/// Operands: the arguments. The planner cannot see into a body, so it cannot merge what a
/// derivative computes again with the original.
extern const Primitive kCheckpoint;

inline std::size_t first_argument(const Node& branch) { return branch.is(kCond) ? 1 : 0; }

/// A cond of two traces, or with an empty `condition` a checkpoint of one. Gives its results.
Values apply_branches(const Value& condition, std::span<const Trace> branches);

/// The shape rule and the kernel of any op that calls its one body on its operands.
Type infer_call(const Application& op);
std::vector<Array> evaluate_branch(const Evaluation& op);

std::vector<Masked> branch_jvp(const JvpContext& op);
std::vector<Masked> branch_vjp(const VjpContext& op);
Values batch_branches(const BatchContext& op);

}  // namespace stitch::detail
