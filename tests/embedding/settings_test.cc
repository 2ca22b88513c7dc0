// The host's settings change no result, and are as they were afterwards.

#include <gmock/gmock.h>
#include <stitch/nn/optimizer.h>
#include <stitch/stitch.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <cfenv>
#include <clocale>
#include <cmath>
#include <locale>
#include <thread>

#include "tests/embedding/analysis.h"
#include "tests/support/paths.h"
#include "tests/support/threads.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace stitch::test {
namespace {

using Lines = std::vector<std::string>;

Lines use_everything() {
  Lines lines = use_graphs();
  for (const std::string& line : use_fits()) lines.push_back(line);
  return lines;
}

void expect_plain_results(const Lines& lines) {
  const Lines expected = use_everything();
  ASSERT_EQ(lines.size(), expected.size());
  for (std::size_t i = 0; i < lines.size(); ++i) EXPECT_EQ(lines[i], expected[i]) << "line " << i;
}

#ifdef __x86_64__

// Control words and flags of both floating-point units.
std::array<unsigned, 3> float_state() {
  std::fenv_t state;
  std::fegetenv(&state);
  return {state.__mxcsr, state.__control_word, state.__status_word & 0x3fU};
}

void be_hostile() {
  constexpr unsigned kFlushToZero = 0x8000, kSubnormalsAreZero = 0x40;
  std::fesetround(FE_UPWARD);
  _mm_setcsr(_mm_getcsr() | kFlushToZero | kSubnormalsAreZero);
  // With a trap on inexact results, nearly any arithmetic in the host's mode ends the test.
  feenableexcept(FE_ALL_EXCEPT);
}

template <class Work>
auto run_in_mode(void (*set_mode)(), Work work) {
  std::fesetenv(FE_DFL_ENV);
  set_mode();
  const auto before = float_state();
  auto result = work();
  const auto after = float_state();
  std::fesetenv(FE_DFL_ENV);
  EXPECT_EQ(after, before);
  return result;
}

TEST(FloatMode, TrapsRoundingAndFlushingChangeNothingOnAnyThread) {
  set_code_cache_options({.folder = ""});
  const ThreadAllowance allowance(3);
  expect_plain_results(run_in_mode(be_hostile, [] {
    // Its workers take this thread's mode.
    return tbb::task_arena(3).execute(use_everything);
  }));
}

TEST(FloatMode, TheHostsLaterTasksHaveTheHostsMode) {
  // A new thread has no arena until stitch uses TBB.
  std::thread([] {
    std::fesetround(FE_UPWARD);
    use_graphs();
    tbb::parallel_for(0, 2, [](int /*task*/) { EXPECT_EQ(std::fegetround(), FE_UPWARD); });
  }).join();
}

TEST(FloatMode, FlagsAreNeitherRaisedNorCleared) {
  run_in_mode([] {}, use_everything);
  run_in_mode([] { std::feraiseexcept(FE_DIVBYZERO | FE_OVERFLOW); }, use_graphs);
}

TEST(FloatMode, SubnormalsAndPolesHaveTheirValues) {
  const std::vector<Array> results = run_in_mode(be_hostile, [] {
    Graph graph;
    const Value x = graph.placeholder("x", {});
    return Session(graph).run({x / 4.0, 1.0 / (x - x), x + 1.0}, {{x, 0x1p-1070}});
  });
  EXPECT_EQ(results[0].item(), 0x1p-1072);
  EXPECT_EQ(results[1].item(), HUGE_VAL);
  EXPECT_EQ(results[2].item(), 1.0);
}

TEST(FloatMode, OptimizersTakeTheSameStepsAndRefuseNan) {
  const auto train = [](const nn::OptionTable& table) {
    Graph graph;
    const Variable weight = graph.variable("weight", 0.7);
    const Value cost =
        nn::Optimizer(graph, nn::optimizer_options(table)).minimize(exp(weight), {weight});
    Session session(graph);
    for (int step = 0; step < 3; ++step) session.run(std::vector{cost});
    return session.get(weight);
  };
  for (const char* name : {"adam", "rmsprop", "sm3"}) {
    const nn::OptionTable table = {{"name", name},       {"schedule", "cosine"},
                                   {"decay_steps", 7.0}, {"final_factor", 0.1},
                                   {"max_norm", 0.9},    {"epsilon", 1e-310}};
    EXPECT_EQ(run_in_mode(be_hostile, [&] { return train(table); }).item(), train(table).item());
  }
  run_in_mode(be_hostile, [&] {
    constexpr double kQuietNan = std::numeric_limits<double>::quiet_NaN();
    EXPECT_THROW(std::ignore = nn::within(kQuietNan, 1), Error);
    EXPECT_THROW(std::ignore = nn::max_norm(kQuietNan), Error);
    EXPECT_THROW(std::ignore = nn::linear_schedule(5, kQuietNan), Error);
    EXPECT_THROW(std::ignore = nn::exponential_schedule(5, kQuietNan), Error);
    EXPECT_THROW(train({{"warmup_steps", kQuietNan}}), Error);
    EXPECT_THROW(train({{"learning_rate", kQuietNan}}), Error);
    return true;
  });
}

#endif

// German has a decimal comma, Turkish a dotless i, and Pashto a decimal mark of two bytes.
TEST(Locale, ChangesNothing) {
  const std::filesystem::path locales = program_path("locales");
  if (!std::filesystem::exists(locales / "de_DE")) GTEST_SKIP() << "no locales were built";
  setenv("LOCPATH", locales.c_str(), 1);
  for (const char* name : {"de_DE", "tr_TR", "ps_AF"}) {
    SCOPED_TRACE(name);
    std::locale::global(std::locale(name));
    const Lines lines = use_everything();
    EXPECT_STRNE(std::localeconv()->decimal_point, ".");
    EXPECT_EQ(std::locale().name(), name);
    std::locale::global(std::locale::classic());
    expect_plain_results(lines);
  }
}

TEST(Output, NothingIsPrinted) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  use_everything();
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_EQ(testing::internal::GetCapturedStdout() + printed, "");
}

}  // namespace
}  // namespace stitch::test
