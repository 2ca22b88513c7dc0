#include "tests/cli/command.h"

// Input that could give a plausible but wrong result gets a refusal or a note.

namespace stitch::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::string notes_of(const Words& words) {
  const ProgramResult result = run_program("stitch", words);
  EXPECT_EQ(result.status, 0) << result.err;
  return result.err;
}

class AmbiguousInput : public Command {
 protected:
  // The Gaussian times another distribution, which is named "factor".
  [[nodiscard]] std::string product_with(std::string_view factor) const {
    Json model = gaussian();
    model["distributions"].push_back(Json::parse(factor));
    model["distributions"].push_back(
        Json::parse(R"({"name": "both", "type": "product_dist", "factors": ["bell", "factor"]})"));
    model["domains"][0]["axes"].push_back({{"name", "t"}, {"min", -9}, {"max", 9}});
    model["parameter_points"][0]["parameters"].push_back({{"name", "t"}, {"value", 1}});
    return write("product.json", model.dump());
  }

  // The Gaussian with data in four bins from -4 to 4.
  [[nodiscard]] std::string binned(std::string_view name, const Json& contents) const {
    Json model = gaussian();
    model["data"] = Json::parse(R"([{"name": "bins", "type": "binned",
        "axes": [{"name": "x", "min": -4, "max": 4, "nbins": 4}]}])");
    model["data"][0]["contents"] = contents;
    return write(name, model.dump());
  }
};

TEST_F(AmbiguousInput, HypothesisTestsRefuseEventWeights) {
  const std::string bins = binned("bins.json", {1, 1, 1, 1});
  const std::string events = write("few.csv", "x,w\n-1,2\n1,3\n1,2\n3,2\n");
  for (const std::string command : {"cls", "limit", "significance"}) {
    for (const std::string& model : {gaussian_, bins}) {
      EXPECT_THAT(
          complaint_of({command, model, "--data", events, "--parameter", "mean", "--weight", "w"}),
          AllOf(HasSubstr("event weights"), HasSubstr("unweighted")));
    }
  }
}

TEST_F(AmbiguousInput, WeightsOfOneAreNoWeights) {
  // Four events of mean 3 and sigma 2 lie 3 standard errors from 0.
  const Json result = json_from({"significance", gaussian_, "--data", events_, "--parameter",
                                 "mean", "--fix", "sigma", "--weight", "1"});
  EXPECT_NEAR(result.at("observed"), 3, 1e-4);
}

TEST_F(AmbiguousInput, ToysSayWhatBecomesOfWeights) {
  Words words = {"toys", gaussian_, "--toys", "3", "--data", events_, "--fix", "sigma"};
  EXPECT_THAT(notes_of(words), Not(HasSubstr("event weights")));
  words.insert(words.end(), {"--weight", "w"});
  EXPECT_THAT(notes_of(words), HasSubstr("event weights"));
}

TEST_F(AmbiguousInput, AnObservableNeedsAColumn) {
  const std::string model = product_with(
      R"({"name": "factor", "type": "gaussian_dist", "x": "t", "mean": 0, "sigma": "sigma"})");
  EXPECT_THAT(complaint_of({"fit", model, "--data", events_}),
              AllOf(HasSubstr("events.csv"), HasSubstr("observable 't'")));
}

TEST_F(AmbiguousInput, AConstrainedParameterNeedsNoColumn) {
  const std::string model = product_with(
      R"({"name": "factor", "type": "gaussian_dist", "x": "mean", "mean": 1, "sigma": 1})");
  const Words words = {"fit", model, "--data", events_, "--fix", "sigma"};
  EXPECT_THAT(notes_of(words), HasSubstr("'mean', so it is a parameter"));
  // Halfway between 3 +- 1 and 1 +- 1.
  EXPECT_NEAR(json_from(words).at("parameters").at("mean").at("value"), 2, 1e-4);
}

TEST_F(AmbiguousInput, AColumnNamedLikeAParameterIsNoted) {
  const std::string data = write("more.csv", "x,mean\n0,1\n2,1\n4,2\n");
  EXPECT_THAT(notes_of({"inspect", gaussian_, "--data", data}),
              HasSubstr("'mean' is an observable"));
  EXPECT_THAT(notes_of({"inspect", gaussian_, "--data", events_}), Not(HasSubstr("observable")));
}

TEST_F(AmbiguousInput, ACountColumnFillsTheBins) {
  const Json expected = json_from({"fit", binned("own.json", {0, 40, 50, 10})}).at("parameters");
  const std::string model = binned("other.json", {1, 1, 1, 1});
  const std::string counts = write("counts.csv", "x,Count\n3,10\n-3,0\n-1,40\n1,50\n");
  EXPECT_EQ(json_from({"fit", model, "--data", counts}).at("parameters"), expected);
  EXPECT_EQ(json_from({"fit", model, "--data", counts, "--weight", "count"}).at("parameters"),
            expected);

  for (const auto* table : {"x,count\n-2,40\n2,60\n", "x,count\n-3,1\n-1,4\n1,5\n1.5,1\n"}) {
    EXPECT_THAT(complaint_of({"fit", model, "--data", write("bad.csv", table)}),
                HasSubstr("each of the model's 4 bins"));
  }
  const std::string negative = write("negative.csv", "x,count\n-3,-1\n-1,4\n1,5\n3,1\n");
  EXPECT_THAT(complaint_of({"fit", model, "--data", negative}), HasSubstr("count is negative"));
}

TEST_F(AmbiguousInput, ConvertInventsNoData) {
  EXPECT_THAT(complaint_of({"convert", gaussian_, path("out.json")}), HasSubstr("--data"));
  EXPECT_FALSE(std::filesystem::exists(path("out.json")));
}

TEST_F(AmbiguousInput, MergeRefusesToysOfAnotherSize) {
  json_from({"toys", gaussian_, "--toys", "10", "--events", "50", "--save", path("a.json")});
  json_from({"toys", gaussian_, "--toys", "10", "--first", "10", "--events", "80", "--save",
             path("b.json")});
  EXPECT_THAT(complaint_of({"merge", path("a.json"), path("b.json")}),
              HasSubstr("50 and of 80 events"));
}

TEST_F(AmbiguousInput, ToysCountThoseThatGiveNoPull) {
  // One standard deviation above its limit, mu ends on it in about a sixth of the toys.
  const Words words = {"toys", counting_, "--toys", "60"};
  const int missing = 60 - json_from(words).at("pulls").at("mu").at("count").get<int>();
  EXPECT_GT(missing, 0);
  EXPECT_THAT(notes_of(words),
              AllOf(HasSubstr("at a limit"), HasSubstr(std::to_string(missing) + " for mu")));
}

TEST_F(AmbiguousInput, AdviceOnMissingValuesServesLibraryAndCommand) {
  EXPECT_THAT(complaint_of({"fit", gaussian_, "--data", write("nan.csv", "x\n1\nNaN\n")}),
              AllOf(HasSubstr("library's drop_missing"), HasSubstr("command's --drop-missing")));
}

}  // namespace
}  // namespace stitch::test
