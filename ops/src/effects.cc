#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/assign_once.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/reductions.h>

#include "ops/src/primitives.h"
#include "ops/src/refusal.h"

namespace stitch {
namespace detail {
namespace {

bool is_flag(const Type& type) { return type.dtype == DType::kBool && type.shape.is_scalar(); }

Type infer_assign(const Application& op) {
  op.require_inputs(3);
  if (!op.input(1).is(kVariable) || !is_flag(op.type(2))) op.fail("it needs a variable and a flag");
  if (op.dtype(0) != op.dtype(1)) op.fail_type("the value must have the variable's type");
  if (!compatible(op.shape(0), op.shape(1)))
    op.fail_shape("the value must have the variable's shape");
  return op.type(0);
}

Type infer_assert(const Application& op) {
  op.require_inputs(1);
  if (op.attributes().text.empty()) op.fail("give a message");
  if (!is_flag(op.type(0))) op.fail_type("the condition must be bool");
  return op.type(0);
}

Array evaluate_assert(const Evaluation& op) {
  if (op.input(0).values<bool>()[0]) return op.input(0);
  if (!op.node.ints().empty()) {
    if (op.node.ints()[0] == static_cast<int>(Refusal::kNoSolution))
      throw SolverError(op.node.attributes->text);
    throw RunError(op.node.attributes->text);
  }
  throw RunError(
      fmt::format("assertion failed: {}; see {}", op.node.attributes->text, describe(op.node)));
}

}  // namespace

const Primitive kAssert({
    .name = "assert",
    .infer = infer_assert,
    .evaluate = evaluate_assert,
    .batch =
        [](const BatchContext& op) {
          const Value holds = op.operands[0];
          return after(holds, {apply_op(*op.node().op, {all(holds)}, op.node().attributes)});
        },
});

const Primitive kAfter({
    .name = "after",
    .role = Role::kIdentity,
    .infer = [](const Application& op) { return op.type(0); },
    .differentiable_operands = 1,
});

const Primitive kAssign({
    .name = "assign",
    .role = Role::kIdentity,
    .infer = infer_assign,
    .differentiable_operands = 1,
});

Value refuse_unless(const Value& condition, std::string_view message, Refusal kind) {
  return apply_op(kAssert, {all(condition)},
                  with({.ints = {static_cast<int>(kind)}, .text = std::string(message)}));
}

Value assign_once(const Variable& variable, const Value& value, std::string_view message) {
  return apply_op(kAssign, {value, variable, literal(variable, Array::scalar(true))},
                  with({.text = std::string(message)}));
}

}  // namespace detail

using namespace detail;

Value assign(const Variable& variable, const Operand& value) {
  const CallSite site(value);
  return apply_op(kAssign, {value_or_literal("assign", value, variable, variable.dtype()), variable,
                            literal(variable, Array::scalar(true))});
}

Value assert_that(const Operand& condition, std::string_view message) {
  const CallSite site(condition);
  return apply_op(kAssert, {all(condition)}, with({.text = std::string(message)}));
}

Value after(const Operand& value, const ValueList& effects) {
  const CallSite site(value);
  std::vector<Value> operands = {require_value("after", value)};
  operands.insert(operands.end(), effects.values().begin(), effects.values().end());
  return apply_op(kAfter, operands);
}

}  // namespace stitch
