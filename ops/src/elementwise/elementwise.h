#pragma once

#include <algorithm>

#include "graph/src/apply.h"

// What element-wise ops have in common. The ops themselves are entries; see entry.h.

namespace stitch::detail {

/// Makes `shape` the one to which both broadcast. False if there is none.
bool broadcast_into(Shape& shape, const Shape& other);
/// The shape to which all operands broadcast.
Shape broadcast_shape(const Application& op);
/// The one type of the operands from `first` on, for which the op must have a kernel.
DType operand_dtype(const Application& op, std::size_t first = 0);
/// The result has the operands' type.
Type infer_elementwise(const Application& op);
/// The result is bool.
Type infer_comparison(const Application& op);

Rules elementwise(std::string_view name, const ElementwiseRules& rules,
                  Type (*infer)(const Application&) = infer_elementwise);

/// The kernel of an element-wise node.
LaneKernel lane_kernel(const Node& node);

/// The operands as values. Plain numbers take the type of the first that is a Value.
template <class... Operands>
std::array<Value, sizeof...(Operands)> values_of(std::string_view call,
                                                 const Operands&... operands) {
  const std::array all = {&operands...};
  const auto typed = std::find_if(all.begin(), all.end() - 1,
                                  [](const Operand* x) { return !ValueAccess::is_number(*x); });
  const Value& sibling = require_value(call, **typed);
  return {value_or_literal(call, operands, sibling, sibling.dtype())...};
}

/// Public functions call this, which records the user's line and turns numbers into constants.
template <class... Others>
Value apply_to(const Primitive& op, const Operand& first, const Others&... others) {
  const CallSite site(first);
  return apply_op(op, values_of(op.name, first, static_cast<const Operand&>(others)...));
}

/// The operand of a composed function. Throws TypeError, naming `call`, unless it is
/// floating-point.
const Value& require_floating(std::string_view call, const Operand& x);
/// As above for two operands, of which one may be a plain number.
std::array<Value, 2> require_floating(std::string_view call, const Operand& a, const Operand& b);

}  // namespace stitch::detail
