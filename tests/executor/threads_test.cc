#include "tests/support/threads.h"

#include <sched.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <thread>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void run_large_loop(const SessionOptions& options) {
  Graph graph;
  const Value total = sum(sqrt(cast(arange(graph, 20'000'000), DType::kFloat64)));
  EXPECT_NEAR(Session(graph, options).evaluate(total).item(), 2.0 / 3 * std::pow(2e7, 1.5), 1e4);
}

void check_thread_counts() {
  EXPECT_EQ(thread_count(), 1) << "loading the library started threads";
  cpu_set_t one_cpu;
  CPU_ZERO(&one_cpu);
  CPU_SET(sched_getcpu(), &one_cpu);
  ASSERT_EQ(sched_setaffinity(0, sizeof one_cpu, &one_cpu), 0);
  run_large_loop({});
  EXPECT_EQ(thread_count(), 1) << "the default did not follow the CPUs that the process may use";

  const ThreadAllowance allowance(3);
  run_large_loop({.threads = 3});
  EXPECT_GT(thread_count(), 1);
}

TEST(Threads, StartOnDemandAndFollowTheCpusOfTheProcess) {
  // This style of death test starts the program anew, with none of the threads of other tests.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((check_thread_counts(), std::_Exit(HasFailure() ? 1 : 0)), testing::ExitedWithCode(0),
              "");
}

TEST(Threads, RunSessionsOnOneGraphWhileItGrows) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable shift = graph.variable("shift", 0.0);
  const Value cost = sum(square(x - shift));
  const std::vector<double> events(200'000, 1.0);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&, number] {
      Session session(graph);
      session.bind(x, Array::view(events));
      for (int i = 0; i < 30; ++i) {
        session.set(shift, number + i);
        EXPECT_EQ(session.evaluate(gradient(cost, shift)).item(), 400'000.0 * (number + i - 1));
      }
    });
  }
}

TEST(Threads, CancelARunAndLeaveTheSessionUsable) {
  Graph graph;
  const Value count = graph.placeholder("count", {}, DType::kInt64);
  const Value total = sum(sqrt(cast(arange(graph, count), DType::kFloat64)));
  Session session(graph);
  std::atomic<bool> has_ended = false;
  std::thread canceller([&] {
    while (!has_ended) {
      session.cancel();
      std::this_thread::yield();
    }
  });
  EXPECT_THROW(session.evaluate(total, {{count, 1e14}}), Cancelled);
  has_ended = true;
  canceller.join();
  EXPECT_EQ(session.evaluate(total, {{count, 2}}).item(), 1);
}

}  // namespace
}  // namespace stitch::test
