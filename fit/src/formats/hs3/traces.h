#pragma once

#include <stitch/fit/loss.h>

#include <vector>

#include "fit/src/formats/hs3/data.h"

// What a file holds but its likelihood does not use is often all that is left of something that
// RooFit's export has lost. These note such traces, and refuse the file where little else can
// explain one.

namespace stitch::fit::hs3 {

/// Looks at the axes of `data`, which came from the data set `json`, that `density` does not use.
void check_unused_axes(Document& document, const Json& json, const Data& data,
                       const Density& density);

/// Notes the bins that the ranges of the observables leave out.
void note_bins_out_of_range(Document& document, const Data& data, const Histogram& histogram);

/// Looks for ranges that are not in force for the observables or the parameters.
void check_unused_ranges(Document& document);

/// Looks for constraints on the parameters of `loss` that nothing includes. With `is_chosen`, the
/// file or the user has said what the likelihood is.
void check_unused_constraints(Document& document, const Loss& loss, bool is_chosen);

/// Looks for variables that nothing mentions.
void check_unused_variables(Document& document, const std::vector<ModelChannel>& channels);

/// Looks at a custom modifier, which may be a piece of a formula that ROOT has split.
void check_split_formula(Document& document, const Json& modifier);

}  // namespace stitch::fit::hs3
