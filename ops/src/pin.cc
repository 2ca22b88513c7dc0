#include "ops/src/pin.h"

namespace stitch::detail {
namespace {

Type infer_pin(const Application& op) {
  op.require_inputs(1);
  if (op.attributes().extension == nullptr) op.fail("its cache is missing");
  return op.type(0);
}

Type infer_pin_with(const Application& op) {
  op.require_inputs(2);
  if (!op.input(1).is(kPin)) op.fail("the second operand must be a pinned value");
  return op.type(0);
}

}  // namespace

// They are markers like any other in a run that bypasses the cache. Transforms know their rules.
const Primitive kPin({.name = "pin", .role = Role::kIdentity, .infer = infer_pin});
const Primitive kPinWith({
    .name = "pin_with",
    .role = Role::kIdentity,
    .infer = infer_pin_with,
    .differentiable_operands = 1,
});

}  // namespace stitch::detail
