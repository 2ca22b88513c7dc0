#include <cmath>
#include <numeric>
#include <thread>

#include "executor/src/cpu/code_cache.h"
#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Values = std::vector<Value>;

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

struct WholeLoops : testing::Test {
  void SetUp() override {
    if (!detail::can_compile()) GTEST_SKIP() << "this build has no LLVM";
  }

  Value last_state(const Value& start, const Extent& trips,
                   const std::function<Value(const Value&, const Value&)>& step) {
    return scan({start}, {arange(graph, trips)},
                [&](const Values& state, const Values& entries) {
                  return Scanned{{step(state[0], entries[0])}};
                })
        .state[0];
  }

  Graph graph;
};

// x b^n + a (b^n - 1) / (b - 1), whose derivatives follow from the closed form.
TEST_F(WholeLoops, RunForwardOnceAndBackwardOnceForAllDerivatives) {
  constexpr int kTrips = 300;
  const Values parameters = {graph.variable("x", 0.7), graph.variable("a", 0.2),
                             graph.variable("b", 0.99)};
  const auto& [x, a, b] = std::tie(parameters[0], parameters[1], parameters[2]);
  const Value looped =
      square(last_state(x, kTrips, [&](const Value& y, const Value&) { return y * b + a; }));
  const Value closed = square(x * pow(b, kTrips) + a * (pow(b, kTrips) - 1) / (b - 1));
  const auto with_derivatives = [&](const Value& cost) {
    return Values{cost, gradient(cost, parameters), hessian(cost, parameters)};
  };
  Session session(graph);
  const std::vector<Array> actual = session.run(with_derivatives(looped));
  EXPECT_EQ(session.statistics().scans_compiled, 2);
  const std::vector<Array> expected = session.run(with_derivatives(closed));
  for (std::size_t i = 0; i < actual.size(); ++i)
    expect_close(actual[i], to_doubles(expected[i]), 1e-11);
}

TEST_F(WholeLoops, RecordAWhileLoopOnItsOnlyForwardRun) {
  const Variable rate = graph.variable("rate", 1.01);
  const Value limit = graph.placeholder("limit", {});
  const Value grown = while_loop(
      {graph.constant(1.0)}, [&](const Values& x) { return x[0] < limit; },
      [&](const Values& x) { return Values{x[0] * rate}; })[0];
  const Values fetches = {grown, gradient(grown, rate)};
  on_each_engine(graph, [&](Session& session) {
    for (const double end : {0.5, 1.005, 1e3}) {
      const double trips = std::max(0.0, std::ceil(std::log(end) / std::log(1.01)));
      const std::vector<Array> results = session.run(fetches, {{limit, end}});
      expect_close(results[0], {std::pow(1.01, trips)}, 1e-12);
      expect_close(results[1], {trips * std::pow(1.01, trips - 1)}, 1e-12);
    }
  });
  EXPECT_EQ(occurrences(Session(graph).compile(fetches, {limit}).plan(), "call loop"), 2);
}

// Recording or copying the table on each trip would take 80 GB.
TEST_F(WholeLoops, SweepALongTableInPlaceAndRecordOnlyWhatTheyRead) {
  constexpr std::int64_t kSize = 100'000;
  const Variable start = graph.variable("start", Array::copy(std::vector(kSize, 0.5)));
  const Value swept = last_state(start, kSize - 1, [](const Value& x, const Value& i) {
    return scatter_set(x, i + 1, gather(x, i + 1) + 0.3 * sin(gather(x, i)));
  });
  const Value cost = sum(swept);
  Session session(graph);
  const std::vector<Array> results = session.run({swept, gradient(cost, start)});

  std::vector<double> x(kSize, 0.5);
  std::vector<double> slopes(kSize, 1);
  for (std::int64_t i = 1; i < kSize; ++i) x[i] += 0.3 * std::sin(x[i - 1]);
  for (std::int64_t i = kSize - 1; i > 0; --i)
    slopes[i - 1] += slopes[i] * 0.3 * std::cos(x[i - 1]);
  expect_close(results[0], x, 1e-14);
  expect_close(results[1], slopes, 1e-14);
  EXPECT_LT(session.statistics().peak_bytes, 20 * kSize * sizeof(double));
  EXPECT_EQ(to_doubles(session.get(start)), std::vector(kSize, 0.5));
}

// Each element becomes the square, or the square root, of its neighbour.
TEST_F(WholeLoops, RecordOnlyTheElementsThatABranchOrASolverReads) {
  constexpr std::int64_t kSize = 2000;
  const Variable start = graph.variable("start", Array::copy(std::vector(kSize, 0.5)));
  const Value last = last_state(start, kSize, [&](const Value& x, const Value& i) {
    const auto root = [&] {
      return find_root([&](const Value& z) { return z * z - gather(x, i - 1); }, gather(x, i));
    };
    // On the first trip this index is out of range, but its branch does not run.
    const auto squared = [&] { return square(gather(x, i - 1 - kSize)); };
    const auto next = [&] { return cond(remainder(i, 2) == 1, squared, root); };
    return scatter_set(x, i, cond(i > 0, next, [&] { return gather(x, i); }));
  });
  Session session(graph);
  const std::vector<Array> results = session.run({last, gradient(sum(last), start)});
  std::vector<double> values(kSize, 0.5);
  std::vector<double> slopes(kSize);
  for (std::int64_t i = 1; i < kSize; i += 2) values[i] = 0.25;
  slopes[0] = kSize;
  expect_close(results[0], values, 1e-12);
  expect_close(results[1], slopes, 1e-12);
  EXPECT_LT(session.statistics().peak_bytes, 50 * kSize * sizeof(double));
}

TEST_F(WholeLoops, AreMadeForDynamicSizesAtTheirFirstRun) {
  const Value start = graph.placeholder("start", {kDynamic});
  const Value added = graph.placeholder("added", {kDynamic});
  const Value last = last_state(start, 5000, [&](const Value& x, const Value&) {
    return x + added / cast(size(x, 0), DType::kFloat64);
  });
  Session session(graph);
  for (const std::int64_t size : {4, 128, 4}) {
    const Array ones = Array::copy(std::vector(size, 1.0));
    EXPECT_THAT(session.evaluate(last, {{start, ones}, {added, ones}}).values<double>(),
                testing::Each(1 + 5000.0 / size));
  }
  EXPECT_EQ(session.statistics().scans_compiled, 3);
  // A dynamic size of 1 must not begin to broadcast.
  for (const std::int64_t size : {1, 3}) {
    EXPECT_THROW(
        session.evaluate(last, {{start, Array::zeros({4})}, {added, Array::zeros({size})}}),
        ShapeError);
  }
}

TEST_F(WholeLoops, NameABadIndexAndAFailedAssertionAndThenGoOn) {
  const Value table = graph.placeholder("table", {300});
  const Value trips = graph.placeholder("trips", {}, DType::kInt64);
  const Value read =
      last_state(graph.constant(0.0), trips, [&](const Value& total, const Value& i) {
        return after(total + gather(table, i), {assert_that(total < 1000, "the total is small")});
      });
  const Value written = sum(last_state(
      table, trips, [](const Value& x, const Value& i) { return scatter_add(x, -1 - i, 1); }));
  Session session(graph, {.engine = Engine::kCompiled});
  const auto run = [&](const Value& fetch, double entry, std::int64_t count) {
    return session
        .evaluate(fetch,
                  {{table, Array::copy(std::vector(300, entry))}, {trips, Array::scalar(count)}})
        .item();
  };
  EXPECT_THAT([&] { run(read, 1, 301); },
              throws_with<RunError>("'table'", "index 300", "size 300"));
  EXPECT_THAT([&] { run(written, 1, 301); }, throws_with<RunError>("index -301", "size 300"));
  EXPECT_THAT([&] { run(read, 10, 300); }, throws_with<RunError>("the total is small"));
  EXPECT_EQ(run(read, 1, 300), 300);
  EXPECT_EQ(run(written, 1, 300), 600);
}

TEST_F(WholeLoops, DoNotFailForWhatNoTripRuns) {
  const Value table = graph.variable("table", Array::zeros({3}));
  const Value index = graph.variable("index", Array::scalar<std::int64_t>(7));
  const Value outer = last_state(graph.constant(1.0), 500, [&](const Value& x, const Value&) {
    const Value never = while_loop(
        {x}, [](const Values& y) { return y[0] < 0; },
        [&](const Values& y) { return Values{y[0] + gather(table, index)}; })[0];
    return cond(never < 0, [&] { return gather(table, index + 1); }, [&] { return never + 1; });
  });
  Session session(graph);
  EXPECT_EQ(session.evaluate(outer).item(), 501);
  EXPECT_EQ(session.statistics().scans_compiled, 1);
}

TEST_F(WholeLoops, StopWhenCancelledOrAsked) {
  const Value endless = while_loop(
      {graph.constant(1.0)}, [](const Values& x) { return x[0] > 0; },
      [](const Values& x) { return Values{sqrt(x[0] + 1)}; })[0];
  Session session(graph);
  {
    const std::jthread canceller([&](const std::stop_token& token) {
      while (!token.stop_requested()) session.cancel();
    });
    EXPECT_THROW(session.evaluate(endless), Cancelled);
  }
  int questions = 0;
  const StopCheck check([&] { return ++questions > 20; });
  EXPECT_THROW(session.evaluate(endless), Cancelled);
}

TEST_F(WholeLoops, GiveNanForMatricesWithoutFactors) {
  const Value matrices = graph.constant(
      Array::copy<double>({4, 9, 2, 2, 1, 0, 2, 1, 0, 0, 1, 0, 0, 1, 1, 0}, {4, 2, 2}));
  const Values outputs = scan({}, {matrices}, [](const Values&, const Values& a) {
                           const Value b = a[0].graph().constant(Array::copy({1.0, 2.0}));
                           return Scanned{.outputs = {cholesky(a[0]), solve(a[0], b),
                                                      triangular_solve(a[0], b), logdet(a[0])}};
                         }).outputs;
  const std::vector<Array> expected = Session(graph, {.engine = Engine::kReference}).run(outputs);
  const std::vector<Array> actual = Session(graph, {.engine = Engine::kCompiled}).run(outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_THAT(to_doubles(expected[i]), testing::Contains(testing::IsNan()));
    expect_close(actual[i], to_doubles(expected[i]), 1e-14, 1);
  }
}

TEST_F(WholeLoops, CompensateALoneSum) {
  const Value terms = graph.variable("terms", Array::copy({1e16, 1.0, -1e16, 1.0, 1.0}));
  const Value total = last_state(graph.constant(0.0), 200, [&](const Value& x, const Value& i) {
    return x + sum(terms * cast(i >= 0, DType::kFloat64));
  });
  EXPECT_EQ(Session(graph, {.engine = Engine::kCompiled}).evaluate(total).item(), 600);
}

TEST_F(WholeLoops, ShowTheirBodiesInThePlan) {
  const Value field = graph.variable("field", Array::zeros({20, 30}));
  const Value rate = graph.variable("rate", 0.1);
  const Value last = last_state(field, 100, [&](const Value& u, const Value& i) {
    return scatter_add(cumsum(u, 0) * exp(rate), remainder(i, 20), 1) * 0.5;
  });
  EXPECT_THAT(
      Session(graph).compile({last}, {}).plan(),
      testing::AllOf(HasSubstr("compiled whole"), HasSubstr("each trip:"),
                     HasSubstr("call: 1 cumsum"), HasSubstr("in registers, before the loop: 1 exp"),
                     HasSubstr("in place in [20, 30]")));
  EXPECT_THAT(Session(graph, {.engine = Engine::kInterpreted}).compile({last}, {}).plan(),
              testing::AllOf(Not(HasSubstr("compiled whole")), HasSubstr("call cumsum")));
}

TEST_F(WholeLoops, NeedNoMasksForAStencil) {
  const Variable start = graph.variable("start", Array::zeros({200}));
  const Value last = last_state(2 * start, 100, [](const Value& u, const Value&) {
    const Value padded = pad(u, 1, 1);
    return u + 0.2 * sin(slice(padded, 2, kEnd) + slice(padded, 0, -2));
  });
  EXPECT_THAT(Session(graph).compile({gradient(sum(square(last)), start)}, {}).plan(),
              testing::AllOf(HasSubstr("compiled whole"), Not(HasSubstr("select")),
                             Not(HasSubstr("bool"))));
}

// The events of the body's steps lie inside that of their loop, and are more than a profile keeps.
TEST_F(WholeLoops, HaveAProfileWhosePartsAddUp) {
  const Value last = last_state(graph.variable("x", Array::zeros({3})), 110'000,
                                [](const Value& x, const Value&) { return cos(x); });
  Session session(graph, {.engine = Engine::kInterpreted, .profile = true});
  session.evaluate(last);
  const Profile profile = session.profile();
  ASSERT_THAT(profile.events.back().step, HasSubstr("call loop"));
  double inside = 0;
  for (const Profile::Total& total : profile.totals) {
    if (total.runs == 110'000 || total.step == profile.events.back().step) inside += total.seconds;
  }
  EXPECT_NEAR(inside / profile.events.back().seconds, 1, 1e-9);
}

}  // namespace
}  // namespace stitch::test
