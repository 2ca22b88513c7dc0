#pragma once

#include <stitch/graph/value.h>

#include <functional>
#include <vector>

// These give `value` with a derivative of the user's choice, which leads to `inputs` alone: nothing
// flows through the ops that made `value`. The rule is called once, at once, and may use any older
// Value. Its `result` is the Value returned here, so higher derivatives use the rule again.
//
// They throw TypeError unless all values are floating-point, and TypeError or ShapeError if what a
// rule gives does not fit.

namespace stitch {

/// `rule` gets one tangent per input, and gives the tangent of the result. It must be linear in
/// them. It serves both modes.
[[nodiscard]] STITCH_API Value custom_jvp(
    const Operand& value, const ValueList& inputs,
    const std::function<Value(const Value& result, const std::vector<Value>& tangents)>& rule);

/// `rule` gives one cotangent per input. Forward mode and `hessian` transpose it, and are right
/// only if it is linear in `cotangent`.
[[nodiscard]] STITCH_API Value custom_vjp(
    const Operand& value, const ValueList& inputs,
    const std::function<std::vector<Value>(const Value& result, const Value& cotangent)>& rule);

}  // namespace stitch
