#pragma once

#include <string_view>
#include <vector>

#include "fit/src/formats/hs3/scope.h"
#include "fit/src/model/shapes/family.h"

// Shapes are the distributions that are made of no others.

namespace stitch::fit::hs3 {

/// Null if `distribution` is no shape.
const Family* family_of(const Json& distribution);
/// Whether it is a shape that makes such a constraint.
bool constrains_as(const Json& distribution, AsConstraint constraint);

/// Fails if the type is unknown.
Hs3Shape read_shape(const Json& distribution, Scope& scope);

/// A formula whose `names` stand for `arguments`, in their order.
Quantity formula_in(std::string_view text, const std::vector<std::string_view>& names,
                    const std::vector<Quantity>& arguments);

}  // namespace stitch::fit::hs3
