#pragma once

#include "cli/src/arguments.h"

// Each command prints its result on standard output and all else on standard error. It throws Error
// for bad input.

namespace stitch::cli {

ExitStatus fit_command(const Arguments& arguments);
ExitStatus scan_command(const Arguments& arguments);
ExitStatus cls_command(const Arguments& arguments);
ExitStatus limit_command(const Arguments& arguments);
ExitStatus significance_command(const Arguments& arguments);
ExitStatus interval_command(const Arguments& arguments);
ExitStatus toys_command(const Arguments& arguments);
ExitStatus merge_command(const Arguments& arguments);
ExitStatus bench_command(const Arguments& arguments);
ExitStatus inspect_command(const Arguments& arguments);
ExitStatus convert_command(const Arguments& arguments);
ExitStatus run_command(const Arguments& arguments);
ExitStatus train_command(const Arguments& arguments);

// How the commands on models begin.

/// Whether it is a stored graph. A pipe is left unread, and taken for a model.
bool holds_graph(const std::string& file);

/// From words of the form NAME=LOW:HIGH,... that were given to `option`.
fit::FitRange fit_range_of(std::string_view option, const std::vector<std::string>& words);

/// Reads the model, prints its notes, and changes its parameters as the user asks.
fit::Model load_model(const Arguments& arguments);
/// The same, but throws if the model has nothing to fit.
fit::Model load_model_with_data(const Arguments& arguments);
/// The one that --parameter names, or else the model's parameter of interest.
fit::Parameter chosen_parameter(const Arguments& arguments, const fit::Model& model);
/// The fit that a command starts with. If it fails, this tells the user so and `consequence`.
std::optional<fit::FitResult> first_fit(const Arguments& arguments, const fit::Loss& loss,
                                        std::string_view consequence);

}  // namespace stitch::cli
