#pragma once

#include "fit/src/formats/hs3/scope.h"
#include "fit/src/likelihood/histfactory/model.h"

namespace stitch::fit::hs3 {

/// A variation with nothing but the interpolation of a normsys or histosys `modifier`, which may be
/// one of ROOT's codes, one of the standard's names, or a struct of "type", "in" and "out".
hist::Variation read_interpolation(const Json& modifier, const Json& channel);

/// The nominal value and the factors of an interpolation0d, which is ROOT's FlexibleInterpVar.
std::vector<Quantity> read_interpolated_factors(const Json& function, Scope& scope);

}  // namespace stitch::fit::hs3
