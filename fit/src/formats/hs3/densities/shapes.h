#pragma once

#include <stitch/fit/loss.h>

#include <optional>
#include <string_view>
#include <vector>

#include "fit/src/formats/hs3/scope.h"
#include "fit/src/model/shapes/family.h"

// Shapes are the distributions that are made of no others.

namespace stitch::fit::hs3 {

/// Null if `distribution` is of no family of shapes.
const Family* family_of(const Json& distribution);
/// Whether it is a shape that makes such a constraint.
bool constrains_as(const Json& distribution, AsConstraint constraint);

/// Fails if the type is unknown.
Hs3Shape read_shape(const Json& distribution, Scope& scope);

/// A decay_dist, with its resolution model.
Density read_decay(const Json& json, Scope& scope);
/// Whether it is a resolution model, or one of the copies that RooFit makes of that.
bool is_resolution_model(const Json& distribution);

/// Whether it is a multivariate_normal_dist, which ROOT 6.28 calls a multinormal_dist.
bool is_multivariate_normal(const Json& distribution);
/// Empty if it depends on no observable, and so is a constraint.
std::optional<Density> read_multivariate_density(const Json& json, Scope& scope);
Loss read_multivariate_constraint(const Json& json, Scope& scope);

/// The density in proportion to `rate`, extended with its integral.
Density rate_density(const Quantity& rate);
/// The integral of `density` over `window`, which has a range for each of its observables.
Quantity fraction_within(const Density& density, const std::map<std::string, Range>& window);

/// A formula whose `names` stand for `arguments`, in their order.
Quantity formula_in(std::string_view text, const std::vector<std::string_view>& names,
                    const std::vector<Quantity>& arguments);

}  // namespace stitch::fit::hs3
