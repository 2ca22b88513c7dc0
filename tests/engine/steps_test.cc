#include <mutex>
#include <set>
#include <thread>

#include "tests/support/engines.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Array wavy(const Shape& shape) {
  Array array = Array::uninitialized(shape);
  double phase = 0;
  for (double& x : array.mutable_values<double>()) x = std::sin(phase += 0.7);
  return array;
}

struct Steps : testing::Test {
  // Each is too small to split between threads.
  Value piece(const Value& rate, int size) {
    const Value a = tanh(graph.constant(wavy({size, size})) * rate);
    return sum(log(diagonal(cholesky(matmul(a, transpose(a)) + eye(graph, size)))));
  }

  Value many_pieces() {
    Value total = graph.constant(0.0);
    for (int i = 0; i < 12; ++i)
      total += piece(rates.emplace_back(graph.variable("", 0.1 * (i + 1))), 50 + i);
    return total;
  }

  const ThreadAllowance allowance{4};
  Graph graph;
  std::vector<Variable> rates;
};

TEST_F(Steps, RunSideBySideToTheSameBitsWhateverIsSkippedOrDropped) {
  const Value cost = many_pieces();
  const std::vector<Value> fetches = {cost, gradient(cost, rates)};
  for (const std::size_t budget : {0, 300'000, 1 << 26}) {
    Session alone(graph, {.threads = 1});
    Session shared(graph, {.threads = 4, .cache_bytes = budget});
    for (std::size_t run = 0; run < 12; ++run) {
      for (std::size_t i = 0; i < rates.size(); i += 1 + run % 5) {
        for (Session* session : {&alone, &shared}) session->set(rates[i], 0.3 + 0.01 * (i + run));
      }
      const std::vector<Array> expected = alone.run(fetches);
      const std::vector<Array> actual = shared.run(fetches);
      for (std::size_t i = 0; i < fetches.size(); ++i)
        EXPECT_EQ(to_doubles(actual[i]), to_doubles(expected[i]));
    }
    EXPECT_EQ(alone.statistics().step_tasks, 0);
    EXPECT_GT(shared.statistics().step_tasks, 50);
    EXPECT_EQ(shared.statistics().calls_skipped, alone.statistics().calls_skipped);
  }
}

TEST_F(Steps, KeepUsersOpsOnTheCallingThread) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  const UserOp note({.name = "note", .compute = [&](const std::vector<Array>& inputs) {
                       const std::scoped_lock lock(mutex);
                       threads.insert(std::this_thread::get_id());
                       return inputs;
                     }});
  const Variable rate = graph.variable("rate", 1.0);
  Value total = many_pieces();
  for (int i = 0; i < 6; ++i) total += piece(note({piece(rate + i, 60)})[0], 60);
  Session session(graph, {.threads = 4});
  for (int run = 0; run < 5; ++run) {
    session.set(rate, run);
    session.evaluate(total);
  }
  EXPECT_GT(session.statistics().step_tasks, 0);
  EXPECT_THAT(threads, testing::ElementsAre(std::this_thread::get_id()));
}

// On one thread the assertion comes first, so the loop that would never end does not start.
TEST_F(Steps, FailAsOnOneThread) {
  const Variable step = graph.variable("step", 1.0);
  const Value cost = many_pieces();
  const Value first = assert_that(step * cost > 0, "the step is positive");
  const Value second = assert_that(step * cost > 1e-9, "the step is not tiny");
  const Value count = while_loop(
      {graph.constant(0.0)}, [](const std::vector<Value>& x) { return x[0] < 1e5; },
      [&](const std::vector<Value>& x) { return std::vector{x[0] + step}; })[0];
  const Value result = after(cost + count, {first, second});
  Session session(graph, {.threads = 4});
  for (int run = 0; run < 3; ++run) {
    for (const Variable& rate : rates) session.set(rate, 1 + run);
    session.set(step, 0.0);
    EXPECT_THAT([&] { session.evaluate(result); }, throws_with<RunError>("the step is positive"));
    session.set(step, 1.0);
    EXPECT_GT(session.evaluate(result).item(), 1e5);
  }
  EXPECT_GT(session.statistics().step_tasks, 0);
}

// The failing step waits for a thread, for a step that keeps to the calling one, or for an array
// that was dropped.
TEST_F(Steps, FailAlthoughLaterLoopsWouldNeverEnd) {
  const UserOp same({.name = "same", .compute = [](const std::vector<Array>& in) { return in; }});
  const Variable step = graph.variable("step", 1.0);
  const Value table = matmul(graph.variable("", wavy({60, 60})), graph.constant(wavy({60, 60})));
  const Value cost = many_pieces();
  for (const Value& positive :
       {cost, same({cost})[0], piece(cost * step, 700), sum(square(table * step))}) {
    const Value checked = assert_that(step * positive > 0, "the step is positive");
    Value total = graph.constant(0.0);
    for (int i = 0; i < 6; ++i) {
      total += while_loop(
          {graph.constant(1.0 * i)}, [](const std::vector<Value>& x) { return x[0] < 2e4; },
          [&](const std::vector<Value>& x) { return std::vector{x[0] + step}; })[0];
    }
    const Value result = after(total, {checked});
    for (const std::size_t budget : {0, 1 << 26}) {
      Session session(graph, {.threads = 2, .cache_bytes = budget});
      for (int run = 0; run < 4; ++run) {
        for (const Variable& rate : rates) session.set(rate, 1 + run);
        session.set(step, 1.0);
        EXPECT_EQ(session.evaluate(result).item(), 6 * 2e4);
        for (const Variable& rate : rates) session.set(rate, 1 + run + run % 2 * 0.5);
        session.set(step, 0.0);
        EXPECT_THAT([&] { session.evaluate(result); }, throws_with<RunError>("is positive"));
      }
      EXPECT_GT(session.statistics().step_tasks, 0);
    }
  }
}

TEST_F(Steps, StopOnRequestWhileAnotherThreadIsInALoop) {
  const auto count_to = [&](double end) {
    return while_loop(
        {graph.variable("", 0.0)}, [&](const std::vector<Value>& x) { return x[0] != end; },
        [](const std::vector<Value>& x) { return std::vector{x[0] + 1}; })[0];
  };
  const Value total = count_to(3e7) + count_to(-1) + many_pieces();
  int questions = 0;
  const StopCheck check([&] { return ++questions > 3000; });
  EXPECT_THROW(Session(graph, {.threads = 4}).evaluate(total), Cancelled);
}

// Python's check throws, and only once for each signal.
TEST_F(Steps, PassOnWhatAStopCheckThrows) {
  const auto count_to = [&](double end) {
    return while_loop(
        {graph.variable("", 0.0)}, [&](const std::vector<Value>& x) { return x[0] != end; },
        [](const std::vector<Value>& x) { return std::vector{x[0] + 1}; })[0];
  };
  Session session(graph, {.threads = 4});
  const Value total = count_to(3e8) + count_to(4e8) + many_pieces();
  int questions = 0;
  const StopCheck check(
      [&] { return ++questions == 300 ? throw std::domain_error("stop") : false; });
  EXPECT_THROW(session.evaluate(total), std::domain_error);
}

TEST_F(Steps, UpdateATableInPlaceUnlessItIsReadAgain) {
  constexpr std::int64_t kSize = 50'000;
  const Value start = graph.placeholder("start", {kSize});
  const Value index = graph.placeholder("index", {}, DType::kInt64);
  Value table = 2 * start;
  for (int i = 0; i < 40; ++i)
    table = i % 2 == 0 ? scatter_add(table, index + i, gather(table, i))
                       : scatter_set(table, index + i, i);
  const Value again = scatter_set(table, index, -1.0);
  const std::vector<Value> fetches = {sum(table * again), again};
  const Array ones = Array::copy(std::vector(kSize, 1.0));
  Session session(graph);
  Session reference(graph, {.engine = Engine::kReference});
  for (Session* each : {&session, &reference}) each->bind(start, ones);
  for (const std::int64_t first : {7, 7, 3, 20}) {
    const std::vector<Feed> feeds = {{index, Array::scalar(first)}};
    const std::vector<Array> expected = reference.run(fetches, feeds);
    const std::vector<Array> actual = session.run(fetches, feeds);
    for (std::size_t i = 0; i < fetches.size(); ++i)
      EXPECT_EQ(to_doubles(actual[i]), to_doubles(expected[i]));
    EXPECT_THROW(session.run(fetches, {{index, Array::scalar(kSize - 20)}}), RunError);
  }
  // With copies, there would be over 40 tables.
  EXPECT_LT(session.statistics().peak_bytes, 8 * kSize * sizeof(double));
}

// Two states start as one array, and the second takes over the first's old value on each trip.
TEST_F(Steps, UpdateTheStateOfALoopThatIsNotCompiled) {
  constexpr std::int64_t kSize = 20'000;
  const Variable start = graph.variable("start", Array::copy(std::vector(kSize, 1.0)));
  const Scanned last =
      scan({start, start, start}, {arange(graph, 5)},
           [](const std::vector<Value>& s, const std::vector<Value>& i) {
             const Value counted = scatter_set(s[2], i[0] + 1, gather(s[2], i[0]) + 1);
             return Scanned{{scatter_add(s[0], i[0], 1), s[0], counted}, {counted}};
           });
  Session session(graph, {.engine = Engine::kInterpreted});
  const auto head = [](const Value& x) { return slice(x, 0, 6, -1); };
  for (int run = 0; run < 2; ++run) {
    session.set(start, session.get(start));
    const std::vector<Array> results =
        session.run({head(last.state[0]), head(last.state[1]), head(last.state[2]),
                     head(at(last.outputs[0], 1))});
    expect_close(results[0], {2, 2, 2, 2, 2, 1}, 0);
    expect_close(results[1], {2, 2, 2, 2, 1, 1}, 0);
    expect_close(results[2], {1, 2, 3, 4, 5, 6}, 0);
    expect_close(results[3], {1, 2, 3, 1, 1, 1}, 0);
  }
  EXPECT_EQ(to_doubles(session.get(start)), std::vector(kSize, 1.0));
}

TEST_F(Steps, ReadPadsAndRollsInPlace) {
  const Value u = graph.placeholder("u", {kDynamic, 40, 70});
  const Value framed = pad(pad(u, 1, 1, 1), 1, 1, 2, 0.5);
  const auto shifted = [&](int i, int j) {
    return slice(slice(framed, i, i + 40, 1), j, j + 70, 2);
  };
  const Value cost = sum(
      square(shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) - 4 * roll(u, 3, 2)));
  const std::vector<Value> fetches = {cost, gradient(cost, u)};
  const std::vector<Feed> feeds = {{u, wavy({3, 40, 70})}};
  const std::vector<Array> expected =
      Session(graph, {.engine = Engine::kReference}).run(fetches, feeds);
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> actual = session.run(fetches, feeds);
    for (std::size_t i = 0; i < fetches.size(); ++i)
      expect_close(actual[i], to_doubles(expected[i]), 1e-13, 10);
  });
  EXPECT_THAT(Session(graph).compile(fetches, {u}).plan(), Not(HasSubstr("call")));
}

}  // namespace
}  // namespace stitch::test
