#pragma once

#include <stitch/fit/model_file.h>

#include <vector>

#include "fit/src/likelihood/histfactory/model.h"
#include "support/json/json.h"

namespace stitch::fit::files {

using support::in_quotes;
using support::Json;

Model read_pyhf(const Json& workspace, const ModelOptions& options);
Model read_hs3(const Json& root, const ModelOptions& options);

/// Refuses a workspace or patch set of a later version.
void check_pyhf_version(const Json& file);
/// `document` after the patches of `options`.
Json apply_patches(Json document, const ModelOptions& options);

/// Puts the counts of `options.data` into the channels of `spec`.
RowCounts replace_counts(hist::Spec& spec, const ModelOptions& options);

/// Reads `options.data`. A mistake in it or its options throws a FileError that leaves the model's
/// file unnamed.
Dataset read_replacement(const std::vector<Observable>& observables, const ModelOptions& options,
                         RowCounts& rows);

}  // namespace stitch::fit::files
