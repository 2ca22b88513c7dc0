#include <sys/stat.h>

#include <cmath>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

double value(const Json& fit, const char* name) {
  return fit.at("parameters").at(name).at("value");
}
double error(const Json& fit, const char* name) {
  return fit.at("parameters").at(name).at("error");
}

TEST_F(Command, FitsAGaussianToTheMeanAndSpreadOfItsData) {
  const Json fit = json_from({"fit", gaussian_, "--data", events_});
  EXPECT_EQ(fit.at("converged"), true);
  EXPECT_EQ(fit.at("events"), 4);
  EXPECT_EQ(fit.at("rows").at("outside_range").at("x"), 1);
  EXPECT_NEAR(value(fit, "mean"), 3, 1e-4);
  EXPECT_NEAR(value(fit, "sigma"), std::sqrt(5), 1e-4);
  EXPECT_NEAR(error(fit, "mean"), std::sqrt(5.0 / 4), 1e-4);
  EXPECT_NEAR(fit.at("covariance").at(0).at(0), 5.0 / 4, 1e-3);
}

TEST_F(Command, GivesErrorsWithoutTheCovarianceOnRequest) {
  const Json fit = json_from({"fit", gaussian_, "--data", events_, "--covariance", "none"});
  EXPECT_NEAR(error(fit, "mean"), std::sqrt(5.0 / 4), 1e-4);
  EXPECT_TRUE(fit.at("covariance").is_null());
}

TEST_F(Command, PrintsATableAndSaysWhichRowsItDropped) {
  const ProgramResult result = run_program(
      "stitch", {"fit", gaussian_, "--data", events_, "--select", "x > 0", "--device", "cpu"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, AllOf(HasSubstr("mean"), HasSubstr("sigma")));
  EXPECT_THAT(result.err,
              HasSubstr("5 rows read, 3 kept: 1 failing the selection, 1 outside the range of x"));
}

TEST_F(Command, CorrectsTheErrorsOfWeightedFitsUnlessToldNotTo) {
  Words words = {"fit", gaussian_, "--data", events_, "--weight", "w", "--fix", "sigma=1"};
  // The sum of w^2 (x - 3)^2 is 36, and that of w is 8.
  EXPECT_NEAR(error(json_from(words), "mean"), 6.0 / 8, 1e-5);
  words.insert(words.end(), {"--errors", "hesse"});
  EXPECT_NEAR(error(json_from(words), "mean"), 1 / std::sqrt(8), 1e-5);
}

TEST_F(Command, ReadsColumnsOfOtherNamesOrNone) {
  const std::string data = write("plain.txt", "7 0,5\n7 1,5\n");
  EXPECT_NEAR(value(json_from({"fit", gaussian_, "--data", data, "--names", "run,half", "--column",
                               "x=2*half"}),
                    "mean"),
              2, 1e-4);
}

TEST_F(Command, MovesLimitsAndValuesTogether) {
  const Json fit = json_from({"fit", gaussian_, "--data", events_, "--limits", "mean=11:", "--set",
                              "mean=12", "--fix", "s*"});
  EXPECT_EQ(fit.at("parameters").size(), 1);
  EXPECT_EQ(value(fit, "mean"), 11);
  EXPECT_EQ(fit.at("parameters").at("mean").at("at_limit"), true);
  EXPECT_TRUE(fit.at("parameters").at("mean").at("error").is_null());
}

TEST_F(Command, StartsFromASavedResultOrAWrittenModel) {
  const Json fit = json_from({"fit", gaussian_, "--data", events_, "--save", path("fit.json"),
                              "--write-hs3", path("fitted.json"), "--plot", path("fit.svg")});
  const Json again = json_from({"fit", gaussian_, "--data", events_, "--start", path("fit.json")});
  EXPECT_NEAR(again.at("initial_nll"), fit.at("nll"), 1e-12);
  EXPECT_NEAR(json_from({"fit", path("fitted.json")}).at("initial_nll"), fit.at("nll"), 1e-12);
  EXPECT_THAT(read_file(path("fit.svg")), StartsWith("<svg"));
}

TEST_F(Command, ExitsWithOneAfterAFailedFit) {
  const ProgramResult result = run_program(
      "stitch", {"fit", gaussian_, "--data", events_, "--max-evaluations", "1", "--json"});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(Json::parse(result.out).at("converged"), false);
}

TEST_F(Command, TriesManyStarts) {
  const Json one = json_from({"fit", gaussian_, "--data", events_});
  const Json many =
      json_from({"fit", gaussian_, "--data", events_, "--starts", "5", "--start-seed", "3"});
  EXPECT_NEAR(many.at("nll"), one.at("nll"), 1e-8);
  EXPECT_GT(many.at("evaluations"), one.at("evaluations").get<int>() + 4);
}

TEST_F(Command, AppliesPatchesInOrder) {
  const auto observing = [&](const std::string& count) {
    return write(
        count + ".json",
        R"([{"op": "replace", "path": "/observations/0/data/0", "value": )" + count + "}]");
  };
  const Json fit =
      json_from({"fit", "--patch", observing("120"), "--patch", observing("150"), counting_});
  EXPECT_NEAR(value(fit, "mu"), 5, 1e-4);
}

TEST_F(Command, ScansTheParabolaOfAGaussianMean) {
  const Json scan = json_from({"scan", gaussian_, "--data", events_, "--parameter", "mean", "--fix",
                               "sigma", "--points", "7", "--plot", path("scan.svg")});
  // The error of the mean is 2 / sqrt(4).
  EXPECT_NEAR(scan.at("interval").at("lower"), 2, 1e-3);
  ASSERT_EQ(scan.at("points").size(), 7);
  for (int i = 0; i < 7; ++i) {
    EXPECT_NEAR(scan.at("points")[i].at("value"), i, 1e-3);
    EXPECT_NEAR(scan.at("points")[i].at("delta_nll"), (i - 3) * (i - 3) / 2.0, 1e-2);
  }
  EXPECT_THAT(read_file(path("scan.svg")), HasSubstr(">mean<"));
}

TEST_F(Command, FindsTheLimitWhereClsIsOneLessTheConfidence) {
  const Json limit =
      json_from({"limit", counting_, "--confidence", "0.9", "--plot", path("limit.svg")});
  const auto cls_at = [&](const Json& mu) {
    return json_from({"cls", counting_, "--mu", mu.dump()});
  };
  EXPECT_NEAR(cls_at(limit.at("observed")).at("observed"), 0.1, 1e-4);
  EXPECT_NEAR(cls_at(limit.at("expected")[2]).at("expected")[2], 0.1, 1e-4);
  EXPECT_THAT(read_file(path("limit.svg")), HasSubstr("90 % CL"));
}

TEST_F(Command, GivesTheSignificanceOfACount) {
  EXPECT_NEAR(json_from({"significance", counting_}).at("observed"),
              std::sqrt(2 * (130 * std::log(1.3) - 30)), 1e-5);
}

TEST_F(Command, JudgesABinnedFitAgainstTheSaturatedModel) {
  const Json goodness = json_from({"fit", counting_, "--fix", "mu=0", "--goodness"}).at("goodness");
  EXPECT_NEAR(goodness.at("chi_squared"), 2 * (130 * std::log(1.3) - 30), 1e-9);
  EXPECT_EQ(goodness.at("degrees_of_freedom"), 1);
}

TEST_F(Command, ReadsDataFromAPipe) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const auto feed = [&](int /*process*/) { static_cast<void>(write("pipe", "x\n1\n2\n")); };
  const ProgramResult result =
      run_program("stitch", {"fit", gaussian_, "--data", path("pipe"), "--json"}, {}, feed);
  EXPECT_NEAR(value(Json::parse(result.out), "mean"), 1.5, 1e-4);
}

TEST_F(Command, DescribesAndConvertsAModel) {
  const Json model = json_from({"inspect", counting_});
  EXPECT_EQ(model.at("parameter_of_interest"), "mu");
  EXPECT_EQ(model.at("channels").at(0).at("samples").at("background").at(0), 100);
  EXPECT_THAT(run_program("stitch", {"inspect", gaussian_}).out, HasSubstr("sigma"));
  EXPECT_EQ(run_program("stitch", {"convert", counting_, path("hs3.json")}).status, 0);
  EXPECT_NEAR(value(json_from({"fit", path("hs3.json")}), "mu"), 3, 1e-4);
}

TEST_F(Command, ReportsEachTiming) {
  const Json timings = json_from({"bench", counting_, "--threads", "1"});
  for (const char* key : {"value_ms", "gradient_ms", "hessian_ms", "fit_ms", "first_gradient_ms"}) {
    EXPECT_GT(timings.at(key), 0) << key;
  }
}

}  // namespace
}  // namespace stitch::test
