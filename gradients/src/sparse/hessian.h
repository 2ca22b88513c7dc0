#pragma once

#include "gradients/src/sparse/probing.h"

namespace stitch::detail {

enum class HessianPart : std::uint8_t { kMatrix, kDiagonal };

/// Second derivatives in all elements of `parameters`, which have one type: [n, n] or [n].
Value hessian_part(const Value& cost, std::span<const Value> parameters, HessianPart part);

/// Products with that matrix, by forward mode over the gradient.
LinearMap hessian_map(const Value& cost, std::span<const Value> parameters);

}  // namespace stitch::detail
