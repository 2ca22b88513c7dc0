#pragma once

#include <stitch/fit/loss.h>

#include <vector>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/likelihood/histfactory/model.h"

namespace stitch::fit::hs3 {

/// The parts of a loss for `measurements`, and for the `distributions` that depend on no
/// observable. Each counts once, and a measurement is no constraint as well. Plain constraints on
/// the inputs of `spec` go there instead, which keeps thousands of them fast.
std::vector<Loss> read_constraints(const std::vector<Measurement>& measurements,
                                   const std::vector<Json>& distributions, Document& document,
                                   hist::Spec& spec);

}  // namespace stitch::fit::hs3
