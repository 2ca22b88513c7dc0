#include <csignal>
#include <filesystem>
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

// Waits until the process has a handler for Ctrl-C, so that a signal cannot come too early.
void await_handler(int process) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    const std::string status = read_file("/proc/" + std::to_string(process) + "/status");
    const std::uint64_t caught =
        std::stoull(status.substr(status.find("SigCgt:") + 7), nullptr, 16);
    if (((caught >> (SIGINT - 1)) & 1U) != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void interrupt(int process) {
  await_handler(process);
  kill(process, SIGINT);
}

void await_saved_toys(const std::string& file) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (std::filesystem::exists(file) && read_file(file).find("]}\n,") != std::string::npos) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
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

TEST_F(ToysCommand, ResumesAKilledStudy) {
  const auto study = [&](const std::string& count, const char* file) {
    return Words{"toys", gaussian_, "--events", "20000", "--toys", count, "--save", path(file)};
  };
  const ProgramResult killed =
      run_program("stitch", study("1e7", "part.json"), {}, [&](int process) {
        await_saved_toys(path("part.json"));
        kill(process, SIGKILL);
      });
  ASSERT_EQ(killed.status, 128 + SIGKILL);
  const int saved = json_from({"merge", path("part.json")}).at("toys");
  EXPECT_GT(saved, 0);
  // A toy that was still running may be missing before the last that was saved.
  const std::string count = std::to_string(saved + 1000);
  json_from(study(count, "part.json"));
  json_from(study(count, "whole.json"));
  EXPECT_TRUE(read_file(path("part.json")) == read_file(path("whole.json")));
}

TEST_F(ToysCommand, OutlivesRepeatedRequestsToEnd) {
  const auto terminate = [](int process) {
    await_handler(process);
    for (int i = 0; i < 1000; ++i) kill(process, SIGTERM);
  };
  const Words words = toys({"--toys", "1e7", "--save", path("part.json")});
  EXPECT_EQ(run_program("stitch", words, {}, terminate).status, 130);
  EXPECT_GT(Json::parse(read_file(path("part.json"))).at("toys"), 0);
}

TEST_F(ToysCommand, NeitherReplacesNorMergesAnotherStudy) {
  json_from(toys({"--toys", "3", "--save", path("a.json")}));
  const std::string before = read_file(path("a.json"));
  const Words other = {"--toys", "3", "--first", "3", "--limits", "mean=-9:9", "--save"};
  const auto into = [&](const char* file) {
    Words words = toys(other);
    words.push_back(path(file));
    return words;
  };
  EXPECT_THAT(complaint_of(into("a.json")), HasSubstr("limits of 'mean'"));
  json_from(into("b.json"));
  EXPECT_THAT(complaint_of({"merge", path("a.json"), path("b.json")}),
              HasSubstr("limits of 'mean'"));
  EXPECT_THAT(complaint_of({"merge", path("b.json"), "--save", path("a.json")}),
              HasSubstr("not a part of the merged study"));
  EXPECT_EQ(read_file(path("a.json")), before);
  for (int twice = 0; twice < 2; ++twice)
    json_from({"merge", path("a.json"), "--save", path("c.json")});
}

TEST_F(ToysCommand, SavesToStandardOutput) {
  const ProgramResult result =
      run_program("stitch", toys({"--toys", "3", "--save", "/dev/stdout"}));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.out, testing::StartsWith("{\n  \"format\": \"stitch toy study\""));
}

}  // namespace
}  // namespace stitch::test
