#pragma once

#include <optional>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/density_node.h"

// A density whose arguments are vectors of size K stands for K components. It holds each vector
// indexed by a hidden observable, which is thus a condition like any other: closed forms, numeric
// integrals, products and convolutions need nothing more. A mixture gives that condition all K
// values along a new last axis, and sums over it.

namespace stitch::fit {

/// The hidden observable. A user's has a name of its own.
const Observable& component_index();

/// A scalar as it is, and a vector at `component_index`. Throws ModelError for more axes.
Quantity per_component(const Quantity& argument, std::string_view subject);
/// A scalar that depends on `component_index` as the vector of all its values, and any other as it
/// is. It only serves to be stitched.
Quantity all_components(const Quantity& scalar);

/// K, or empty for a single density. Throws ModelError if its vectors differ in size.
std::optional<std::int64_t> component_count(const detail::DensityNode& density);
/// Throws ModelError if it stands for several components.
void require_single(const detail::DensityNode& density);
/// One of the K, as a density of scalars.
Density component_of(const Density& density, std::int64_t index);

/// The point with a last axis, along which `component_index` runs from 0 to `count` - 1.
Point with_components(const Stitcher& stitcher, const Point& point, std::int64_t count);

}  // namespace stitch::fit
