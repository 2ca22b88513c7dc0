#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <limits>

#include "ops/src/elementwise/entry.h"
#include "ops/src/primitives.h"

namespace stitch {

using namespace detail;

namespace {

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

}  // namespace

STITCH_PRIMITIVE(kLess, "less", (a, b), a < b, kStepwise, .takes = Takes::kNumbers,
                 .cost = Cost::kCheap, .native = Native::kLess, .site = Site::kTie);
STITCH_PRIMITIVE(kLessEqual, "less_equal", (a, b), a <= b, kStepwise, .takes = Takes::kNumbers,
                 .cost = Cost::kCheap, .native = Native::kLessEqual, .site = Site::kTie);
STITCH_PRIMITIVE(kEqual, "equal", (a, b), a == b, kStepwise, .takes = Takes::kAll,
                 .cost = Cost::kCheap, .native = Native::kEqual, .site = Site::kNowhere);
STITCH_PRIMITIVE(kNotEqual, "not_equal", (a, b), a != b, kStepwise, .takes = Takes::kAll,
                 .cost = Cost::kCheap, .native = Native::kNotEqual, .site = Site::kNowhere);
STITCH_PRIMITIVE(kAnd, "and", (a, b), (a && b), kStepwise, .takes = Takes::kBool,
                 .cost = Cost::kCheap, .native = Native::kAnd, .site = Site::kNowhere);
STITCH_PRIMITIVE(kOr, "or", (a, b), a || b, kStepwise, .takes = Takes::kBool, .cost = Cost::kCheap,
                 .native = Native::kOr, .site = Site::kNowhere);
STITCH_PRIMITIVE(kNot, "not", (x), !x, kStepwise, .takes = Takes::kBool, .cost = Cost::kCheap,
                 .native = Native::kNot, .site = Site::kNowhere);

STITCH_FUNCTION_AS(less, operator<, (a, b), "Whether a < b.") { return apply_to(kLess, a, b); }
STITCH_FUNCTION_AS(less_equal, operator<=, (a, b), "Whether a <= b.") {
  return apply_to(kLessEqual, a, b);
}
STITCH_FUNCTION_AS(greater, operator>, (a, b), "Whether a > b.") { return apply_to(kLess, b, a); }
STITCH_FUNCTION_AS(greater_equal, operator>=, (a, b), "Whether a >= b.") {
  return apply_to(kLessEqual, b, a);
}
STITCH_FUNCTION_AS(equal, operator==, (a, b), "Whether a == b.") { return apply_to(kEqual, a, b); }
STITCH_FUNCTION_AS(not_equal, operator!=, (a, b), "Whether a != b.") {
  return apply_to(kNotEqual, a, b);
}
STITCH_FUNCTION_AS(logical_and, operator&&, (a, b), "Whether both bools are true.") {
  return apply_to(kAnd, a, b);
}
STITCH_FUNCTION_AS(logical_or, operator||, (a, b), "Whether either bool is true.") {
  return apply_to(kOr, a, b);
}
STITCH_FUNCTION_AS(logical_not, operator!, (x), "Whether the bool x is false.") {
  return apply_to(kNot, x);
}

STITCH_FUNCTION(isnan, (x), "Whether it is NaN.") { return apply_to(kNotEqual, x, x); }

STITCH_FUNCTION(isinf, (x), "Whether it is infinite.") {
  const CallSite site(x);
  if (!is_floating(require_value("isinf", x).dtype())) return apply_to(kNotEqual, x, x);
  return abs(x) == std::numeric_limits<double>::infinity();
}

STITCH_FUNCTION(isfinite, (x), "Whether it is neither infinite nor NaN.") {
  const CallSite site(x);
  if (!is_floating(require_value("isfinite", x).dtype())) return apply_to(kEqual, x, x);
  return abs(x) < std::numeric_limits<double>::infinity();
}

const Primitive detail::kSelect(elementwise("select",
                                            {.cost = Cost::kCheap,
                                             .native = Native::kSelect,
                                             .site = Site::kNowhere,
                                             .cuda = "c ? a : b",
                                             .parameters = "c, a, b",
                                             .arity = 3,
                                             .kernel = select_kernel,
                                             .partial = select_partial},
                                            infer_select));

STITCH_FUNCTION(
    select, (condition, if_true, if_false),
    "One side or the other. The side not taken adds zero to derivatives, even if NaN.") {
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
