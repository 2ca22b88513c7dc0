#include <stitch/ops/shapes.h>

#include "ops/src/primitives.h"

// Ops that compute nothing, and tell transforms or the planner something.

namespace stitch::detail {
namespace {

template <std::size_t kOperands>
Type first_type(const Application& op) {
  op.require_inputs(kOperands);
  return op.type(0);
}

Type infer_zero(const Application& op) {
  op.require_inputs(0);
  return {op.attributes().type.dtype, {}};
}

}  // namespace

const Primitive kIdentity({.name = "identity", .role = Role::kIdentity, .infer = first_type<1>});

const Primitive kStopGradient({
    .name = "stop_gradient",
    .role = Role::kIdentity,
    .infer = first_type<1>,
    .differentiable_operands = 0,
});

const Primitive kGate({
    .name = "gate",
    .role = Role::kIdentity,
    .infer = first_type<2>,
    .differentiable_operands = 1,
});

const Primitive kSeedGate({
    .name = "seed_gate",
    .role = Role::kIdentity,
    .infer = first_type<2>,
    .differentiable_operands = 1,
});

const Primitive kZero({
    .name = "zero",
    .role = Role::kLeaf,
    .infer = infer_zero,
    .evaluate = [](const Evaluation& op) { return Array::zeros({}, op.node.dtype()); },
});

Value zero_like(const Value& like) {
  return conform(apply_op(like.graph(), kZero, {}, with({.type = {like.dtype(), {}}})), like);
}

Value linear_jvp(const JvpContext& op) {
  std::vector<Value> operands = inputs_of(op.node());
  operands[0] = op.tangents[0];
  return apply_op(*op.node().op, operands, op.node().attributes);
}

}  // namespace stitch::detail
