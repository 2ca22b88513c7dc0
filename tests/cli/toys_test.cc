#include <csignal>
#include <thread>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using ::testing::HasSubstr;

class ToysCommand : public Command {
 protected:
  [[nodiscard]] Words toys(const Words& more) const {
    Words words = {"toys", gaussian_, "--events", "200", "--seed", "7"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }
};

// Waits until the process has a handler for Ctrl-C, so that the signal cannot come too early.
void interrupt(int process) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    const std::string status = read_file("/proc/" + std::to_string(process) + "/status");
    const std::uint64_t caught =
        std::stoull(status.substr(status.find("SigCgt:") + 7), nullptr, 16);
    if (((caught >> (SIGINT - 1)) & 1U) != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  kill(process, SIGINT);
}

TEST_F(ToysCommand, GivesUnitPulls) {
  const Json study = json_from(toys({"--toys", "400", "--plot", path("pulls.svg")}));
  EXPECT_EQ(study.at("toys"), 400);
  EXPECT_EQ(study.at("converged"), 400);
  // Four standard errors.
  EXPECT_NEAR(study.at("pulls").at("mean").at("mean"), 0, 0.2);
  EXPECT_NEAR(study.at("pulls").at("mean").at("width"), 1, 0.14);
  EXPECT_THAT(read_file(path("pulls.svg")), HasSubstr("pull of sigma"));
}

TEST_F(ToysCommand, MergesSplitJobsIntoTheWholeStudy) {
  json_from(toys({"--toys", "12", "--save", path("a.json"), "--threads", "1"}));
  json_from(toys({"--toys", "8", "--first", "12", "--save", path("b.json"), "--threads", "3"}));
  EXPECT_EQ(json_from({"merge", path("b.json"), path("a.json")}),
            json_from(toys({"--toys", "20"})));
  EXPECT_THAT(complaint_of({"merge", path("a.json"), path("a.json")}), HasSubstr("a.json"));
}

TEST_F(ToysCommand, SimulatesAtTheBestFitOnRequest) {
  const Json study = json_from({"toys", counting_, "--toys", "3", "--from-fit"});
  EXPECT_NEAR(study.at("pulls").at("mu").at("truth"), 3, 1e-4);
}

TEST_F(ToysCommand, KeepsTheToysDoneBeforeAnInterrupt) {
  const ProgramResult result = run_program(
      "stitch", toys({"--toys", "1e7", "--save", path("part.json"), "--json"}), {}, interrupt);
  EXPECT_EQ(result.status, 130);
  const Json study = Json::parse(result.out);
  EXPECT_EQ(study.at("interrupted"), true);
  EXPECT_GT(study.at("toys"), 0);
  EXPECT_EQ(json_from({"merge", path("part.json")}).at("pulls"), study.at("pulls"));
}

}  // namespace
}  // namespace stitch::test
