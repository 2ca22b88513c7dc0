#include <stitch/fit/blinding.h>

#include <cmath>
#include <numbers>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

using IntervalsCommand = Command;

TEST_F(IntervalsCommand, FitsARangeAndCountsNothingBeyondIt) {
  const std::string more = write("more.csv", "x\n0\n2\n3\n3.5\n4\n6\n");
  const auto run = [&](const char* command, const std::string& data) {
    const ProgramResult result =
        run_program("stitch", {command, gaussian_, "--data", data, "--range", "x=:1", "--range",
                               "x=5:7,7:", "--fix", "mean=3", "--json"});
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out + result.err;
  };
  EXPECT_EQ(run("fit", more), run("fit", events_));
  EXPECT_EQ(run("inspect", more), run("inspect", events_));

  // The events 0 and 6 lie 1.5 standard deviations out, and the range begins at 1.
  const Json fit = json_from({"fit", gaussian_, "--data", more, "--range", "x=:1,5:", "--fix",
                              "mean=3", "--fix", "sigma"});
  const double density =
      std::exp(-1.125) / std::sqrt(8 * std::numbers::pi) / std::erfc(1 / std::numbers::sqrt2);
  EXPECT_NEAR(fit.at("nll"), -2 * std::log(density), 1e-12);
}

TEST_F(IntervalsCommand, SizesToysByTheEventsInRange) {
  json_from({"toys", gaussian_, "--range", "x=1:", "--events", "500", "--toys", "1", "--save",
             path("toys.json")});
  EXPECT_EQ(Json::parse(read_file(path("toys.json"))).at("fits")[0].at("events"), 500);
}

TEST_F(IntervalsCommand, RefusesRangesThatItCannotHonour) {
  EXPECT_THAT(complaint_of({"fit", counting_, "--range", "x=0:1"}), HasSubstr("HistFactory"));
  EXPECT_THAT(complaint_of({"inspect", gaussian_, "--range", "y=0:1"}), HasSubstr("names 'y'"));
  EXPECT_THAT(complaint_of({"inspect", gaussian_, "--range", "x=1:0"}), HasSubstr("empty"));
  EXPECT_THAT(complaint_of({"inspect", gaussian_, "--range", "x=1:2:3"}), HasSubstr("LOW:HIGH"));
  EXPECT_THAT(complaint_of({"convert", gaussian_, path("out.json"), "--range", "x=0:1"}),
              HasSubstr("fit range"));
}

TEST_F(IntervalsCommand, BlindsAParameter) {
  const auto blind = [&](const char* command, const Words& more) {
    Words words = {command, counting_, "--blind", "mu=2", "--secret", "ours"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  };
  const Json fitted = json_from(blind("fit", {"--save", path("fit.json")})).at("parameters");
  const double blinded = fitted.at("mu_blinded").at("value");
  EXPECT_NEAR(fit::unblind(blinded, "mu", {"ours", 2}), 3, 1e-4);
  EXPECT_TRUE(fitted.at("mu_blinded").at("lower_limit").is_null());
  EXPECT_NEAR(json_from(blind("scan", {"--start", path("fit.json")})).at("best"), blinded, 1e-4);
  EXPECT_EQ(json_from(blind("toys", {"--toys", "5"})).at("pulls").at("mu_blinded").at("truth"), 2);
  for (const Json& yields : json_from(blind("inspect", {})).at("channels")[0].at("samples")) {
    EXPECT_TRUE(yields.is_null());
  }
  json_from(blind("fit", {"--plot", path("fit.svg"), "--show-blinded"}));

  EXPECT_THAT(complaint_of(blind("fit", {"--plot", path("fit.svg")})), HasSubstr("--show-blinded"));
  EXPECT_THAT(complaint_of(blind("limit", {})), HasSubstr("is blinded"));
  EXPECT_THAT(complaint_of(blind("convert", {path("out.json")})), HasSubstr("blinding"));
  EXPECT_THAT(complaint_of({"fit", counting_, "--blind", "mu=2"}), HasSubstr("--secret"));
  // A forgotten --blind must not unblind.
  EXPECT_THAT(complaint_of({"fit", counting_, "--start", path("fit.json")}),
              HasSubstr("mu_blinded"));
}

TEST_F(IntervalsCommand, FindsTheIntervalOfACount) {
  Json workspace = counting();
  workspace["channels"][0]["samples"][1]["data"] = {3};
  workspace["observations"][0]["data"] = {10};
  const Json found = json_from({"interval", write("ten.json", workspace.dump())});
  // Table IV of Feldman and Cousins (1998), for a signal of 10 mu.
  EXPECT_NEAR(found.at("lower"), 0.263, 0.001);
  EXPECT_NEAR(found.at("upper"), 1.350, 0.001);
  EXPECT_EQ(found.at("pieces").size(), 1);
  EXPECT_GT(found.at("curve").size(), 10);
}

}  // namespace
}  // namespace stitch::test
