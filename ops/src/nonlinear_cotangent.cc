#include "ops/src/nonlinear_cotangent.h"

#include "graph/src/apply.h"

namespace stitch::detail {

const Primitive kNonlinearCotangent({
    .name = "nonlinear_cotangent",
    .role = Role::kIdentity,
    .infer =
        [](const Application& op) {
          op.require_inputs(2);
          if (op.dtype(0) != op.dtype(1) || !compatible(op.shape(0), op.shape(1))) {
            op.fail_shape("the operands must have one type and shape");
          }
          return op.type(0);
        },
    .jvp = [](const JvpContext& op) { return op.tangents[1]; },
    .transpose = [](const Operation&, const Value& cotangent,
                    std::size_t operand) { return operand == 1 ? cotangent : Value(); },
    .batch =
        [](const BatchContext& op) {
          return apply_op(kNonlinearCotangent, {op.batched(0), op.batched(1)});
        },
});

}  // namespace stitch::detail
