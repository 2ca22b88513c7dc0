#pragma once

#include "cli/src/arguments.h"

namespace stitch::cli {

/// Whether it is a stored graph. A pipe is left unread, and taken for a model.
bool holds_graph(const std::string& file);

/// Reads the model, prints its notes, and changes its parameters as the user asks.
fit::Model load_model(const Arguments& arguments);
/// The same, but throws if the model has nothing to fit.
fit::Model load_model_with_data(const Arguments& arguments);

/// The one that --parameter names, or else the model's parameter of interest.
fit::Parameter chosen_parameter(const Arguments& arguments, const fit::Model& model);

}  // namespace stitch::cli
