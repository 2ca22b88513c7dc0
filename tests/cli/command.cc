#include "tests/cli/command.h"

namespace stitch::test {

Json json_from(Words words) {
  words.emplace_back("--json");
  const ProgramResult result = run_program("stitch", words);
  EXPECT_EQ(result.status, 0) << result.err;
  return Json::parse(result.out);
}

std::string complaint_of(const Words& words) {
  const ProgramResult result = run_program("stitch", words);
  EXPECT_EQ(result.status, 2) << result.err;
  EXPECT_EQ(result.out, "");
  return result.err;
}

Json Command::gaussian() {
  return Json::parse(R"({
    "metadata": {"hs3_version": "0.2"},
    "distributions": [
      {"name": "bell", "type": "gaussian_dist", "x": "x", "mean": "mean", "sigma": "sigma"}],
    "domains": [{"name": "default_domain", "type": "product_domain", "axes": [
      {"name": "x", "min": -100, "max": 100},
      {"name": "mean", "min": -10, "max": 10},
      {"name": "sigma", "min": 0.1, "max": 10}]}],
    "parameter_points": [{"name": "default_values", "parameters": [
      {"name": "x", "value": 0}, {"name": "mean", "value": 1}, {"name": "sigma", "value": 2}]}]})");
}

Json Command::counting() {
  return Json::parse(R"({
    "channels": [{"name": "region", "samples": [
      {"name": "signal", "data": [10],
       "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]},
      {"name": "background", "data": [100], "modifiers": []}]}],
    "observations": [{"name": "region", "data": [130]}],
    "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0"})");
}

}  // namespace stitch::test
