#pragma once

#include <vector>

#include "fit/src/formats/hs3/document.h"

// A file without a likelihood leaves it to the reader to find its density and its observables.

namespace stitch::fit::hs3 {

/// The distribution named `wanted`, or else the one that no other uses.
Json sole_distribution(const Document& document, const std::string& wanted);

/// The variables named like columns of `options.data`. If there is no such file, or its columns
/// have no names, they are those that stand first in the shapes of `distribution`.
std::vector<Observable> find_observables(Document& document, const Json& distribution,
                                         const ModelOptions& options);

}  // namespace stitch::fit::hs3
