#pragma once

#include <string_view>

#include "graph/src/node.h"

// What the public transforms check on the way in, and do on the way out.

namespace stitch::detail {

/// Throws unless all `values` are floating-point and in the graph of `sibling`.
void require_differentiable(std::string_view call, std::span<const Value> values,
                            const Value& sibling);
/// Returns the cost, a floating-point scalar in the graph of all `parameters`.
const Value& require_cost(std::string_view call, const Operand& cost,
                          std::span<const Value> parameters);
/// For values that become one flat vector: there is at least one, and they have one type.
void require_flat_list(std::string_view call, std::span<const Value> parameters);
/// One seed per value, of its shape and type.
void require_seeds(std::string_view call, std::span<const Value> seeds,
                   std::span<const Value> values);

/// A result of a transform as a node that users may hold and feed. Empty means zero.
Value published(const Value& derivative, const Value& like);
std::vector<Value> published(std::span<const Value> derivatives, std::span<const Value> likes);

}  // namespace stitch::detail
