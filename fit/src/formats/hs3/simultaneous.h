#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/document.h"

// HS3 has no categories. ROOT writes each category's distribution and data set on its own, and says
// in its remarks under "misc" which belong together.

namespace stitch::fit::hs3 {

/// A RooSimultaneous, with whatever multiplies it.
struct Simultaneous {
  /// Each distribution with its data set.
  std::vector<std::pair<Json, Json>> channels;
  /// The other factors of the products around it.
  std::vector<Json> constraints;
};

/// The simultaneous model named `wanted`, or else the file's only one, with the file's only data
/// set. Empty if there is no such model.
std::optional<Simultaneous> find_simultaneous(Document& document, const std::string& wanted);

/// A likelihood lists only channels. These are the other factors of the products around them, up to
/// the model that the `ModelConfig` of the analysis names.
std::vector<Json> constraints_of_model_config(Document& document);

/// ROOT's remarks on each simultaneous model.
Objects simultaneous_models(const Document& document);
/// Those whose channels are all in the likelihood, unless a `ModelConfig` says what the model is.
NameSet models_behind_likelihood(const Document& document);

/// Whether all the file's data sets are the categories of one.
bool has_one_split_data_set(const Document& document);

}  // namespace stitch::fit::hs3
