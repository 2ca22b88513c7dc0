// Cluster nodes: very many CPUs, and limits on address space and threads.

#include <gmock/gmock.h>
#include <stitch/fit.h>
#include <stitch/stitch.h>
#include <sys/resource.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <set>

#include "support/host/address_space.h"
#include "support/host/blas_buffers.h"
#include "tests/support/at_once.h"
#include "tests/support/program.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;
constexpr int kManyCpus = 192;

// The matrix min(i, j) is L L^T for a lower triangle L of ones. All the arithmetic is exact.
// The determinant, which is 1, reaches LAPACK on any CPU.
bool factors_rightly(int size = 120) {
  Array matrix = Array::uninitialized({size, size});
  for (int i = 0; i < size * size; ++i) {
    matrix.mutable_values<double>()[i] = 1 + std::min(i / size, i % size);
  }
  Graph graph;
  const Value a = graph.variable("matrix", matrix);
  Session session(graph, {.threads = 1, .engine = Engine::kInterpreted});
  return session.evaluate(sum(cholesky(a)) + logdet(a)).item() == size * (size + 1.0) / 2;
}

bool all_factor_rightly(int threads) {
  std::atomic<int> right = 0;
  at_once(threads, [&](int /*thread*/) { right += factors_rightly(300) ? 1 : 0; });
  return right == threads;
}

bool sums_rightly(int threads) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<double> values(2'000'000, 3.0);
  Session session(graph, {.threads = threads, .engine = Engine::kInterpreted});
  return session.evaluate(sum(x * x), {{x, Array::view(values)}}).item() == 18e6;
}

std::string toys_on(int threads) {
  const fit::Density model =
      fit::gaussian(fit::Observable("x", -5, 5), fit::Parameter("mean", 0.1, -1, 1), 1.0);
  const SessionOptions session = {.threads = threads, .engine = Engine::kInterpreted};
  return run_toys(unbinned_nll(model, model.sample(100, 1)),
                  {.count = 400, .fit = {.session = session}})
      .to_json();
}

std::size_t mapped_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void set_limit(int resource, std::size_t value) {
  const rlimit limit = {value, value};
  if (setrlimit(resource, &limit) != 0) std::abort();
}

void leave_room(std::size_t bytes, int resource = RLIMIT_AS) {
  set_limit(resource, mapped_bytes() + bytes);
}

// Sums and toys, as on a node with that many CPUs.
bool works_on_many_threads() {
  const ThreadAllowance allowance(kManyCpus);
  return tbb::task_arena(kManyCpus).execute(
      [] { return toys_on(0) == toys_on(1) && sums_rightly(0) && sums_rightly(100'000); });
}

class Limits : public testing::Test {
 protected:
  void SetUp() override {
#ifdef STITCH_SANITIZED
    GTEST_SKIP() << "sanitizers need more address space, and threads of their own";
#endif
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Limits cannot be taken back, so `check` runs in a new process. It must print nothing.
  static void expect_in_new_process(const std::function<bool()>& check) {
    const auto run = [&] {
      alarm(120);
      _exit(check() ? 0 : 1);
    };
    EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^$");
  }
};

TEST_F(Limits, TheCommandStartsIn250MiB) {
  const ProgramResult result =
      run_program("stitch", {"--version"}, {"timeout", "60", "prlimit", "--as=262144000"});
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(Limits, LinearAlgebraWithoutRoomIsAnErrorThatSaysSo) {
  expect_in_new_process([] {
    leave_room(100 * kMiB);
    try {
      factors_rightly();
    } catch (const std::bad_alloc& error) {
      return std::strstr(error.what(), "128 MiB") != nullptr && sums_rightly(1);
    }
    return false;
  });
}

TEST_F(Limits, LlvmIsNotEnteredWithoutRoom) {
  const auto run = [](Value (*function)(const Operand&)) {
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    Session session(graph, {.threads = 1});
    session.evaluate(sum(function(x)), {{x, Array::copy(std::vector(10'000, 1.0))}});
    return session.statistics();
  };
  expect_in_new_process([&] {
    leave_room(50 * kMiB);
    return run(sin).loops_interpreted == 1;
  });
  if (run(sin).loops_compiled == 0) GTEST_SKIP() << "this build has no LLVM";
  expect_in_new_process([&] {
    set_code_cache_options({});
    leave_room(10 * kMiB);
    try {
      run(cos);
    } catch (const std::bad_alloc& error) {
      return std::strstr(error.what(), "compiling") != nullptr;
    }
    return false;
  });
}

TEST_F(Limits, ThreadsTakeTurnsAtTheBuffersThatFit) {
  expect_in_new_process([] {
    constexpr int kThreads = 8;
    std::latch running(kThreads);
    std::latch capped(1);
    std::mutex mutex;
    std::set<void*> buffers;
    std::atomic<int> holders = 0;
    std::atomic<bool> is_shared = false;
    at_once(kThreads, [&](int thread) {
      running.arrive_and_wait();
      if (thread == 0) {
        leave_room(400 * kMiB);
        capped.count_down();
      }
      capped.wait();
      for (int round = 0; round < 20; ++round) {
        void* buffer = support::take_blas_buffer();
        if (++holders > 1) is_shared = true;
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        --holders;
        support::give_back_blas_buffer(buffer);
        const std::scoped_lock lock(mutex);
        buffers.insert(buffer);
      }
    });
    return buffers.size() == 1 && !is_shared;
  });
}

TEST_F(Limits, TooManyThreadsForTheAddressSpaceBecomeFewer) {
  for (const std::size_t room : {200 * kMiB, 600 * kMiB, 2000 * kMiB}) {
    expect_in_new_process([&] {
      leave_room(room);
      const bool has_worked = works_on_many_threads();
      const bool has_workers = thread_count() > 1;
      return has_worked && has_workers == (room > 200 * kMiB) &&
             support::address_space_left() > room / 2;
    });
  }
}

TEST_F(Limits, TooManyThreadsForTheDataSegmentBecomeFewer) {
  expect_in_new_process([] {
    leave_room(200 * kMiB, RLIMIT_DATA);
    return works_on_many_threads();
  });
}

TEST_F(Limits, TooManyThreadsForTheUserBecomeFewer) {
  for (const std::size_t most : {1, 20}) {
    expect_in_new_process([&] {
      // The limit does not bind root.
      constexpr uid_t kNobody = 65534;
      if (geteuid() == 0 && setuid(kNobody) != 0) return false;
      set_limit(RLIMIT_NPROC, most);
      return works_on_many_threads();
    });
  }
}

TEST_F(Limits, WorkersStartBeforeTheirRoomGoesToSomethingElse) {
  expect_in_new_process([] {
    const ThreadAllowance allowance(kManyCpus);
    return tbb::task_arena(kManyCpus).execute([] {
      const bool is_right = sums_rightly(0);
      leave_room(60 * kMiB);
      return is_right && toys_on(0) == toys_on(1);
    });
  });
}

TEST_F(Limits, WithRoomTheHostsTbbKeepsItsSettingAndOnlyTheThreadsAskedForStart) {
  expect_in_new_process([] {
    using Control = tbb::global_control;
    const ThreadAllowance allowance(16);
    return sums_rightly(3) && thread_count() < 16 &&
           Control::active_value(Control::max_allowed_parallelism) == 16;
  });
}

TEST(ManyCpus, EachCallOfBlasHasItsOwnBuffer) {
  std::latch all_hold_one(kManyCpus);
  std::vector<void*> buffers(kManyCpus);
  at_once(kManyCpus, [&](int thread) {
    buffers[thread] = support::take_blas_buffer();
    all_hold_one.arrive_and_wait();
    support::give_back_blas_buffer(buffers[thread]);
  });
  EXPECT_EQ(std::set(buffers.begin(), buffers.end()).size(), buffers.size());
}

TEST(ManyCpus, AllMayCallLapackAtOnce) { EXPECT_TRUE(all_factor_rightly(kManyCpus)); }

}  // namespace
}  // namespace stitch::test
