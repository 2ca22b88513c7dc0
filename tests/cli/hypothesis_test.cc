#include <cmath>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

class HypothesisCommand : public Command {
 protected:
  /// One bin that expects 10 mu + 0.1 events, and has none.
  static Json nothing_seen() {
    Json workspace = counting();
    workspace["channels"][0]["samples"][1]["data"] = {0.1};
    workspace["observations"][0]["data"] = {0};
    return workspace;
  }

  std::string nothing_ = write("nothing.json", nothing_seen().dump());
};

TEST_F(HypothesisCommand, TurnsToToysForFewEventsAndSaysSo) {
  const Json limit = json_from({"limit", nothing_, "--plot", path("limit.svg")});
  EXPECT_NEAR(limit.at("observed"), -std::log(0.05) / 10, 0.006);
  EXPECT_EQ(limit.at("toys"), 2000);
  EXPECT_GT(limit.at("observed_error"), 0);
  EXPECT_EQ(limit.at("expected_errors").size(), 5);
  EXPECT_THAT(read_file(path("limit.svg")), HasSubstr("95 % CL"));

  const ProgramResult table = run_program("stitch", {"cls", nothing_, "--mu", "0.2"});
  EXPECT_THAT(table.out, testing::AllOf(HasSubstr("from 2000 toys"), HasSubstr(" +- ")));
  EXPECT_THAT(table.err, HasSubstr("too few events"));
}

TEST_F(HypothesisCommand, KeepsToTheFormulasIfAsked) {
  const Json test = json_from({"cls", nothing_, "--mu", "0.2", "--asymptotic"});
  EXPECT_EQ(test.at("toys"), 0);
  EXPECT_NEAR(test.at("expected")[2], std::erfc(std::sqrt(2 - (0.1 * std::log(21)))), 1e-7);
  EXPECT_THAT(complaint_of({"cls", nothing_, "--asymptotic", "--toys", "10"}),
              HasSubstr("only one"));
}

TEST_F(HypothesisCommand, ExpectsTheStatedSignalAndNotThatOfASavedFit) {
  const auto median_at = [](double mu) {
    return std::sqrt(2 * (((100 + (10 * mu)) * std::log1p(mu / 10)) - (10 * mu)));
  };
  json_from({"fit", counting_, "--save", path("fit.json")});
  const Json started = json_from({"significance", counting_, "--start", path("fit.json")});
  EXPECT_NEAR(started.at("expected"), median_at(1), 1e-6);
  EXPECT_EQ(started.at("mu"), 1);
  EXPECT_NEAR(json_from({"significance", counting_, "--set", "mu=2"}).at("expected"), median_at(2),
              1e-6);
  EXPECT_NEAR(json_from({"significance", counting_, "--mu", "20"}).at("expected"), median_at(20),
              1e-6);
}

TEST_F(HypothesisCommand, ExitsWithOneIfItFindsNoNumber) {
  Json blind = counting();
  blind["channels"][0]["samples"][0]["data"] = {0};
  EXPECT_EQ(run_program("stitch", {"limit", write("blind.json", blind.dump())}).status, 1);
  // The excess has a p-value of 0.002, which 5 toys do not reach.
  EXPECT_EQ(run_program("stitch", {"significance", counting_, "--toys", "5"}).status, 1);
}

}  // namespace
}  // namespace stitch::test
