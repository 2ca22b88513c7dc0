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

const Primitive kNonlinearCotangent({
    .name = "nonlinear_cotangent",
    .role = Role::kIdentity,
    .infer =
        [](const Application& op) {
          if (op.dtype(0) != op.dtype(1) || !compatible(op.shape(0), op.shape(1))) {
            op.fail_shape("the operands must have one type and shape");
          }
          return first_type<2>(op);
        },
    .jvp = [](const JvpContext& op) { return op.tangents[1]; },
    .transpose = [](const Operation&, const Value& cotangent,
                    std::size_t operand) { return operand == 1 ? cotangent : Value(); },
    .batch =
        [](const BatchContext& op) {
          return apply_op(kNonlinearCotangent, {op.batched(0), op.batched(1)});
        },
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
