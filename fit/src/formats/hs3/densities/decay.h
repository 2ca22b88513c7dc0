#pragma once

#include <stitch/fit/density.h>

#include "fit/src/formats/hs3/scope.h"

namespace stitch::fit::hs3 {

/// A decay_dist, with its resolution model.
Density read_decay(const Json& json, Scope& scope);

/// Whether it is a resolution model, or one of the copies that RooFit makes of that.
bool is_resolution_model(const Json& distribution);

}  // namespace stitch::fit::hs3
