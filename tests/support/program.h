#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::test {

struct ProgramResult {
  int status = 0;  ///< The exit status, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
};

/// Runs a program of this build to its end. `environment` holds extra NAME=value entries.
/// `meanwhile` is called with the process's id once it has started.
ProgramResult run_program(std::string_view name, const std::vector<std::string>& arguments = {},
                          const std::vector<std::string>& environment = {},
                          const std::function<void(int)>& meanwhile = {});

}  // namespace stitch::test
