#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stitch::fit {
namespace {

using testing::HasSubstr;

TEST(ZPeak, AgreesWithRooFitOnTheCmsData) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const auto folder = test::shared_folder() / "cases/z_peak";
  const auto reference = nlohmann::json::parse(test::read_file(folder / "case.json"));
  const auto run =
      test::run_program("z_peak", {folder / reference["data"].get<std::string>(), "--json"});
  ASSERT_EQ(run.status, 0) << run.err;

  const auto result = nlohmann::json::parse(run.out);
  EXPECT_EQ(result["converged"], true);
  EXPECT_EQ(result["events"], 10110);
  EXPECT_TRUE(result.contains("covariance"));
  EXPECT_NEAR(result["initial_nll"].get<double>() - result["nll"].get<double>(),
              reference["delta_nll"], 1e-3);
  EXPECT_EQ(result["parameters"].size(), 7);
  for (const auto& [name, expected] : reference["parameters"].items()) {
    const double error = expected["error"];
    EXPECT_NEAR(result["parameters"][name]["value"], expected["value"], 0.02 * error) << name;
    EXPECT_NEAR(result["parameters"][name]["error"], error, 0.02 * error) << name;
    EXPECT_EQ(result["parameters"][name]["at_limit"], false);
  }
}

TEST(ZPeak, FitsASimulatedSampleWithoutAFileAndSaysSo) {
  const auto run = test::run_program("z_peak", {"--json"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(run.err, HasSubstr("simulated"));
  const auto mass = nlohmann::json::parse(run.out)["parameters"]["mass"];
  EXPECT_NEAR(mass["value"].get<double>(), 91, 4 * mass["error"].get<double>());
  EXPECT_LT(mass["error"].get<double>(), 0.1);
  EXPECT_THAT(test::run_program("z_peak").out, HasSubstr("n_sig"));
}

TEST(ZPeak, NamesWhatIsWrongWithItsInput) {
  const test::TemporaryFolder folder;
  const auto complaint = [](const std::string& argument) {
    const auto run = test::run_program("z_peak", {argument});
    EXPECT_EQ(run.status, 2);
    EXPECT_EQ(run.out, "");
    return run.err;
  };
  EXPECT_THAT(complaint(folder.path() / "absent.csv"), HasSubstr("absent.csv"));
  EXPECT_THAT(complaint(folder.write("other.csv", "pt,eta\n1,2\n")), HasSubstr("'M'"));
  EXPECT_THAT(complaint(folder.write("text.csv", "M\n90\n91\nninety\n92\n")), HasSubstr("ninety"));
  EXPECT_THAT(complaint("--verbose"), HasSubstr("usage"));
}

}  // namespace
}  // namespace stitch::fit
