#pragma once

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

/// Public functions call these, which record the user's line and turn numbers into constants.
Value apply_unary(const Primitive& op, const Operand& x);
Value apply_binary(const Primitive& op, const Operand& a, const Operand& b);
/// Both as values, of which one may have been a plain number.
std::array<Value, 2> values_of(std::string_view call, const Operand& a, const Operand& b);

/// The operand of a composed function. Throws TypeError, naming `call`, unless it is
/// floating-point.
const Value& require_floating(std::string_view call, const Operand& x);
/// As above for two operands, of which one may be a plain number.
std::array<Value, 2> require_floating(std::string_view call, const Operand& a, const Operand& b);

}  // namespace stitch::detail
