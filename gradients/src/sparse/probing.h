#pragma once

#include <functional>
#include <span>

#include "graph/src/primitive.h"

// A matrix from its products with vectors, for graphs whose structure does not show entry by entry.
// A session takes the products a bounded chunk at a time.

namespace stitch::detail {

/// Builds the product of a matrix with a direction, which has one tangent per parameter. The result
/// is a vector.
using LinearMap = std::function<Value(std::span<const Masked> direction)>;

/// The transposed matrix: one row for each element of `parameters`. Here a product may have any
/// shape, and the products are stacked along `axis`.
Value probe_columns(const LinearMap& map, std::span<const Value> parameters, int axis = 0);
/// The diagonal of a square matrix.
Value probe_diagonal(const LinearMap& map, std::span<const Value> parameters);
/// The entries at the rising keys `wanted`, with one product for each colour of columns. `pattern`
/// has all entries of the matrix, so any other is zero. A symmetric matrix comes out exactly so.
Value probe_entries(const LinearMap& map, std::span<const Value> parameters, const Value& pattern,
                    const Value& wanted, bool is_symmetric);

/// Whether `tangent` is the part for `parameter` of a direction that will become each unit vector
/// in turn.
bool is_unit_direction(const Value& tangent, const Value& parameter);

}  // namespace stitch::detail
