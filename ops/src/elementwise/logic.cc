#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <limits>

#include "graph/src/arrays/array_access.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

Type infer_comparison(const Application& op) {
  operand_dtype(op);
  return {DType::kBool, broadcast_shape(op)};
}

Rules comparison(std::string_view name, const ElementwiseRules& rules) {
  return elementwise(name, rules, nullptr, infer_comparison);
}

template <class F>
ElementwiseRules any_type(F function) {
  return over<double, float, std::int64_t, bool>(function);
}

template <class T>
void select_lanes(std::size_t count, const void* const* in, void* out) {
  for (std::size_t i = 0; i < count; ++i) {
    const void* side = static_cast<const bool*>(in[0])[i] ? in[1] : in[2];
    static_cast<T*>(out)[i] = static_cast<const T*>(side)[i];
  }
}

LaneKernel select_kernel(DType operand, DType /*result*/) {
  return dispatch(operand, []<class T>(T) -> LaneKernel { return select_lanes<T>; });
}

Type infer_select(const Application& op) {
  if (op.dtype(0) != DType::kBool) op.fail_type("the condition must be bool, such as x > 0");
  return {operand_dtype(op, 1), broadcast_shape(op)};
}

Partial select_partial(const Operation& op, int operand) {
  return {.condition = op.input(0), .when = operand == 1};
}

const Primitive kLess(comparison("less", numeric([](auto a, auto b) { return a < b; })));
const Primitive kLessEqual(comparison("less_equal",
                                      numeric([](auto a, auto b) { return a <= b; })));

}  // namespace

const Primitive kEqual(comparison("equal", any_type([](auto a, auto b) { return a == b; })));
const Primitive kNotEqual(comparison("not_equal", any_type([](auto a, auto b) { return a != b; })));
const Primitive kAnd(elementwise("and", over<bool>([](bool a, bool b) { return a && b; })));
const Primitive kOr(elementwise("or", over<bool>([](bool a, bool b) { return a || b; })));
const Primitive kNot(elementwise("not", over<bool>([](bool x) { return !x; })));
const Primitive kSelect(elementwise("select", {.arity = 3, .kernel = select_kernel}, select_partial,
                                    infer_select));

}  // namespace detail

using namespace detail;

Value operator<(const Operand& a, const Operand& b) { return apply_binary(kLess, a, b); }
Value operator<=(const Operand& a, const Operand& b) { return apply_binary(kLessEqual, a, b); }
Value operator>(const Operand& a, const Operand& b) { return apply_binary(kLess, b, a); }
Value operator>=(const Operand& a, const Operand& b) { return apply_binary(kLessEqual, b, a); }
Value operator==(const Operand& a, const Operand& b) { return apply_binary(kEqual, a, b); }
Value operator!=(const Operand& a, const Operand& b) { return apply_binary(kNotEqual, a, b); }
Value operator&&(const Operand& a, const Operand& b) { return apply_binary(kAnd, a, b); }
Value operator||(const Operand& a, const Operand& b) { return apply_binary(kOr, a, b); }
Value operator!(const Operand& x) { return apply_unary(kNot, x); }

Value isnan(const Operand& x) { return apply_binary(kNotEqual, x, x); }

Value isinf(const Operand& x) {
  const CallSite site(x);
  if (!is_floating(require_value("isinf", x).dtype())) return apply_binary(kNotEqual, x, x);
  return abs(x) == std::numeric_limits<double>::infinity();
}

Value isfinite(const Operand& x) {
  const CallSite site(x);
  if (!is_floating(require_value("isfinite", x).dtype())) return apply_binary(kEqual, x, x);
  return abs(x) < std::numeric_limits<double>::infinity();
}

Value select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const CallSite site(condition);
  const Operand& typed = ValueAccess::is_number(if_true) ? if_false : if_true;
  const Value& sibling = require_value("select", ValueAccess::is_number(typed) ? condition : typed);
  // Two plain numbers give float64, the default everywhere, unless they are bools.
  const bool are_bools = ValueAccess::number_type(typed) == DType::kBool;
  const DType of_numbers = are_bools ? DType::kBool : DType::kFloat64;
  const DType dtype = ValueAccess::is_number(typed) ? of_numbers : sibling.dtype();
  return apply_op(kSelect, {value_or_literal("select", condition, sibling, DType::kBool),
                            value_or_literal("select", if_true, sibling, dtype),
                            value_or_literal("select", if_false, sibling, dtype)});
}

}  // namespace stitch
