#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stitch::test {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

/// Runs the command with --json, expects status 0, and parses what it prints.
Json json_from(Words words);
/// Runs the command, expects status 2 and nothing on standard output, and returns its complaint.
std::string complaint_of(const Words& words);

/// Small models whose answers are known in closed form.
class Command : public testing::Test {
 protected:
  [[nodiscard]] std::string path(std::string_view name) const { return folder_.path() / name; }
  [[nodiscard]] std::string write(std::string_view name, std::string_view content) const {
    return folder_.write(name, content);
  }

  /// HS3: a Gaussian of x in [-100, 100], with `mean` = 1 and `sigma` = 2, and no data.
  static Json gaussian();
  /// pyhf: one bin that expects 10 mu + 100 events, and has 130.
  static Json counting();

  TemporaryFolder folder_;
  std::string gaussian_ = write("gaussian.json", gaussian().dump());
  std::string counting_ = write("counting.json", counting().dump());
  /// In range, x has the mean 3 and the variance 5.
  std::string events_ = write("events.csv", "x,w,tag\n0,1,a\n2,3,b\n4,3,c\n6,1,d\n500,1,e\n");
};

}  // namespace stitch::test
