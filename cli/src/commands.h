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
ExitStatus toys_command(const Arguments& arguments);
ExitStatus merge_command(const Arguments& arguments);
ExitStatus bench_command(const Arguments& arguments);
ExitStatus inspect_command(const Arguments& arguments);
ExitStatus convert_command(const Arguments& arguments);
ExitStatus run_command(const Arguments& arguments);
ExitStatus train_command(const Arguments& arguments);

/// The fit that a command starts with. If it fails, this tells the user so and `consequence`.
std::optional<fit::FitResult> first_fit(const Arguments& arguments, const fit::Loss& loss,
                                        std::string_view consequence);

}  // namespace stitch::cli
