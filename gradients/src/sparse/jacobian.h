#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// Up to this many elements of the inputs, forward mode is unrolled, so that it fuses.
inline constexpr std::int64_t kMaxUnrolledDirections = 16;

/// The derivatives of `value` in all elements of `inputs`, along a new axis of the result, in the
/// type of `value`. By forward mode.
Value forward_jacobian(const Value& value, std::span<const Value> inputs, int axis);
/// The same, but never unrolled.
Value batched_jacobian(const Value& value, std::span<const Value> inputs, int axis);
/// As above, along the last axis, by reverse mode.
Value reverse_jacobian(const Value& value, std::span<const Value> inputs);
/// Likewise, by the cheaper mode.
Value cheapest_jacobian(const Value& value, std::span<const Value> inputs);

}  // namespace stitch::detail
