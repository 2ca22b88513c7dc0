#pragma once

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
ProgramResult run_program(std::string_view name, const std::vector<std::string>& arguments = {},
                          const std::vector<std::string>& environment = {});

}  // namespace stitch::test
