#pragma once

#include <stitch/fit/model_file.h>

#include <string_view>
#include <vector>

#include "fit/src/likelihood/histfactory/model.h"
#include "support/json/json.h"

namespace stitch::fit::files {

using support::in_quotes;
using support::Json;

/// Counts one kind of thing in a model, before it is made.
struct Tally {
  /// Fails at `place` if that would pass the limit.
  void add(std::size_t more, const Json& place) {
    if (more > limit - count) place.fail("the model has over {} {}", limit, things);
    count += more;
  }

  std::size_t limit;
  std::string_view things;
  std::size_t count = 0;
};

/// References and per-bin modifiers let a small file stand for a model that would fill any memory.
struct ModelSize {
  /// Each counts once for every channel that uses it.
  Tally terms{2'000'000, "shapes and terms of functions, with every reference spelt out"};
  Tally numbers{50'000'000, "bins and values of events"};
  Tally modified_bins{100'000'000, "pairs of a bin and a modifier"};
  Tally parameters{500'000, "parameters"};
};

/// Fails at `place` if `name` is too long to be part of the name of each bin's parameter.
void check_bin_name(std::string_view name, const Json& place);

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
