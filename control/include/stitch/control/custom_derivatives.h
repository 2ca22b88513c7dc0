#pragma once

#include <stitch/graph/value.h>

#include <functional>
#include <vector>

// These give `value` with a derivative of the user's choice, which leads to `inputs` alone; one
// that reaches `value` by another way throws GraphError. The rule is called once, at once, and may
// use any older Value. Its `result` is the Value returned here, so higher derivatives use it again.
//
// They throw TypeError unless all values are floating-point, and TypeError or ShapeError if what a
// rule gives does not fit.

namespace stitch {

/// `rule` gets one tangent per input, and gives the tangent of the result. It is linear in them,
/// at least in those of some size, and may iterate. It serves both modes.
[[nodiscard]] STITCH_API Value custom_jvp(
    const Operand& value, const ValueList& inputs,
    const std::function<Value(const Value& result, const std::vector<Value>& tangents)>& rule);

/// `rule` gives one cotangent per input, and may iterate or clip. Forward mode and `hessian` need
/// it to be linear in cotangents of some size, or their run throws RunError.
[[nodiscard]] STITCH_API Value custom_vjp(
    const Operand& value, const ValueList& inputs,
    const std::function<std::vector<Value>(const Value& result, const Value& cotangent)>& rule);

}  // namespace stitch
