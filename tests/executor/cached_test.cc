#include <thread>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

void expect_counts(const Session& session, std::uint64_t hits, std::uint64_t misses) {
  EXPECT_EQ(session.statistics().pinned_hits, hits);
  EXPECT_EQ(session.statistics().pinned_misses, misses);
}

class Cached : public testing::Test {
 protected:
  std::function<Key()> by_version() {
    return [this] { return version; };
  }

  int version = 0;
  Graph graph;
  Variable x = graph.variable("x", 2.0);
};

TEST_F(Cached, IsComputedOncePerKey) {
  const Value square = cached(x * x, by_version());
  const Value total = square + x;
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(total).item(), 6);
    session.set(x, 3.0);
    EXPECT_EQ(session.evaluate(total).item(), 7);
    EXPECT_EQ(session.evaluate(square, {{x, 5.0}}).item(), 4);
    expect_counts(session, 2, 1);
    ++version;
    EXPECT_EQ(session.evaluate(total).item(), 12);
    expect_counts(session, 2, 2);
  });
}

TEST_F(Cached, RunsNoneOfItsOpsOnAHit) {
  int calls = 0;
  const auto compute = [&](const std::vector<Array>& inputs) {
    ++calls;
    return inputs;
  };
  const auto rule = [](const auto&, const auto&, const auto& seeds) { return seeds; };
  const UserOp counted({.name = "counted", .compute = compute, .jvp = rule, .is_pure = false});
  const Value cost = x * cached(exp(counted({x})[0]), by_version());
  const std::vector<Value> fetches = {cost, gradient(cost, x), hessian(cost, x)};
  on_each_engine(graph, [&](Session& session) {
    calls = 0;
    for (int i = 0; i < 6; ++i) {
      version = i / 3;
      session.run(fetches, {{x, 0.1 * i}});
      session.evaluate(cost);
    }
    EXPECT_EQ(calls, 2);
  });
}

TEST_F(Cached, IsInvalidatedByValueTagNameOrAltogether) {
  const Value a = cached(x + 0.0);
  const Value b = cached(x + 0.0, {}, {.tags = {"one", "both"}});
  const Value c = cached(x + 0.0, by_version(), {.name = "third", .tags = {"both"}});
  const Value all = stack({a, b, c});
  on_each_engine(graph, [&](Session& session) {
    const auto expect_at = [&](double at, const std::vector<double>& expected) {
      expect_close(session.evaluate(all, {{x, at}}), expected, 0);
    };
    expect_at(1, {1, 1, 1});
    session.invalidate(a);
    expect_at(2, {2, 1, 1});
    session.invalidate("one");
    expect_at(3, {2, 3, 1});
    session.invalidate("both");
    expect_at(4, {2, 4, 4});
    session.invalidate("third");
    expect_at(5, {2, 4, 5});
    session.invalidate("unknown");
    session.invalidate("");
    expect_at(6, {2, 4, 5});
    session.invalidate();
    expect_at(7, {7, 7, 7});
    EXPECT_THAT([&] { session.invalidate(x); }, throws_with<GraphError>("'x'", "not pinned"));
  });
}

TEST_F(Cached, FollowsTheRangeAndMeanOfANormalisation) {
  const Variable mean = graph.variable("mean", 0.0);
  const Variable high = graph.variable("high", 1.0);
  const auto height = [&](const Value& at) { return exp(-0.5 * (at - mean) * (at - mean)); };
  // Simpson's rule on [-1, high].
  constexpr int kSteps = 4000;
  std::vector<double> weights(kSteps + 1, 1.0);
  for (int i = 1; i < kSteps; ++i) weights[i] = i % 2 == 1 ? 4 : 2;
  const Value step = (high + 1) / kSteps;
  const Value grid = step * cast(arange(graph, kSteps + 1), DType::kFloat64) - 1;
  const Value integral = sum(graph.constant(Array::copy(weights)) * height(grid)) * step / 3;

  Key state;
  const Value density = height(graph.constant(0.5)) / cached(integral, [&] { return state; });
  const Value slope = gradient(log(density), mean);
  on_each_engine(graph, [&](Session& session) {
    const auto expect_density = [&](double m, double upper, double expected) {
      session.set(mean, m);
      session.set(high, upper);
      state = {m, -1.0, upper};
      expect_close(session.evaluate(density), {expected}, 1e-12);
    };
    expect_density(0, 1, 0.51570345057193851);
    expect_density(0, 3, 0.4191279596381861);
    expect_density(0.25, 3, 0.43379058742750668);
    expect_close(session.evaluate(slope), {0.055293612395217917}, 1e-10);
  });
}

TEST_F(Cached, LetsDerivativesThroughUnlessItIsOverridden) {
  const Value y = cached(x * x, by_version());
  const Value z = y * y * y + x;
  expect_taylor(z, x, {}, {66, 193, 480});
  expect_taylor(z, x, {reuse(y, 4.0)}, {66, 193, 480});
  expect_taylor(z, x, {{y, 5.0}}, {127, 1, 0});

  const Value all = stack({z, gradient(z, x), hessian(z, x)});
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(all, {{y, 5.0}}), {127, 1, 0}, 0);
    expect_counts(session, 0, 0);
    expect_close(session.evaluate(all), {66, 193, 480}, 0);
    expect_close(session.evaluate(all), {66, 193, 480}, 0);
    expect_counts(session, 1, 1);
  });
}

TEST_F(Cached, IsBypassedByAFeedInside) {
  const Value inner = 3 * x;
  const Value y = cached(inner * x, by_version());
  const Value both = stack({y, gradient(y, x)});
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(both, {{inner, 5.0}}), {10, 5}, 0);
    expect_close(session.evaluate(both), {12, 12}, 0);
    expect_close(session.evaluate(both, {{inner, 7.0}}), {14, 7}, 0);
    expect_close(session.evaluate(both, {{x, 1.0}, reuse(inner, 3.0)}), {3, 6}, 0);
    expect_close(session.evaluate(both, {{x, 1.0}}), {12, 12}, 0);
    expect_counts(session, 1, 1);
  });
}

TEST_F(Cached, IsBypassedByAFeedThatOnlyStopsADerivativeInside) {
  const Value inner = 3 * x;
  const Value slope = cached(gradient(inner + x, x));
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(slope).item(), 4);
    EXPECT_EQ(session.evaluate(slope, {{inner, 0.0}}).item(), 1);
  });
}

TEST_F(Cached, KeepsACopyOfBorrowedMemory) {
  const Value data = graph.placeholder("data", {kDynamic});
  const Value total = cached(sum(data * x * x));
  on_each_engine(graph, [&](Session& session) {
    std::vector<double> events = {1, 2};
    session.bind(data, Array::view(events));
    EXPECT_EQ(session.evaluate(total).item(), 12);
    events[0] = 100;
    session.touch(data);
    EXPECT_EQ(session.evaluate(gradient(total, x)).item(), 12);
  });
}

TEST_F(Cached, NeverPassesOffAnOldSizeAsANewOne) {
  const Value data = graph.placeholder("data", {kDynamic});
  const Value scaled = cached(data * x);
  const Value total = sum(scaled * data);
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(total, {{data, Array::copy({1.0, 2.0})}}).item(), 10);
    const std::vector<Feed> longer = {{data, Array::zeros({5000})}};
    EXPECT_THROW(session.evaluate(total, longer), ShapeError);
    expect_close(session.evaluate(scaled, longer), {2, 4}, 0);
  });
}

TEST_F(Cached, SurvivesExceptionsFromTheKeyAndTheValue) {
  const Value checked = after(x * x, {assert_that(x > 0, "x is positive")});
  const Value inner = cached(checked, [&] {
    if (version < 0) throw std::domain_error("no key");
    return version;
  });
  const Value outer = cached(inner + 1, by_version());
  on_each_engine(graph, [&](Session& session) {
    version = 0;
    EXPECT_EQ(session.evaluate(outer).item(), 5);
    version = -1;
    EXPECT_THROW(session.evaluate(outer), std::domain_error);
    version = 1;
    EXPECT_THROW(session.evaluate(outer, {{x, -1.0}}), RunError);
    version = 0;
    EXPECT_EQ(session.evaluate(outer, {{x, 3.0}}).item(), 5);
    version = 1;
    EXPECT_EQ(session.evaluate(outer, {{x, 3.0}}).item(), 10);
  });
}

TEST_F(Cached, IsReportedWhenStaleInCheckingMode) {
  const Value y = cached(x * x, by_version(), {.name = "square"});
  const Value slope = gradient(y, x);
  for (const Engine engine : kEngines) {
    Session session(graph, {.engine = engine, .check_cached = true});
    EXPECT_EQ(session.evaluate(y).item(), 4);
    EXPECT_EQ(session.run({y, slope})[1].item(), 4);
    session.set(x, -2.0);
    EXPECT_EQ(session.evaluate(y).item(), 4);
    EXPECT_THAT([&] { session.evaluate(slope); }, throws_with<RunError>("derivative", "'square'"));
    session.set(x, 3.0);
    EXPECT_THAT([&] { session.evaluate(y); },
                throws_with<RunError>("'square'", "stale: 4 is now 9", "cached_test.cc"));
    ++version;
    EXPECT_EQ(session.evaluate(y).item(), 9);
  }
}

TEST_F(Cached, DropsWhatWasUsedLongestAgoBeyondItsBudget) {
  std::vector<Value> pinned(3);
  for (Value& value : pinned) value = cached(broadcast_to(x, {1000}));
  Session session(graph, {.pinned_bytes = 20'000});
  for (const int i : {0, 1, 0, 2, 0}) session.evaluate(pinned[i]);
  expect_counts(session, 2, 3);
  session.evaluate(pinned[1]);
  expect_counts(session, 2, 4);
}

TEST_F(Cached, BelongsToEachSession) {
  const Value cube = cached(x * x * x);
  std::array<double, 4> slopes{};
  std::vector<std::jthread> threads;
  threads.reserve(slopes.size());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    threads.emplace_back([&, i] {
      Session session(graph);
      session.evaluate(cube, {{x, static_cast<double>(i)}});
      slopes[i] = session.evaluate(gradient(cube, x)).item();
    });
  }
  threads.clear();
  EXPECT_THAT(slopes, testing::ElementsAre(0, 3, 12, 27));
}

TEST_F(Cached, RefusesAnAssignmentInside) {
  EXPECT_THAT([&] { return cached(2 * assign(x, x + 1)); }, throws_with<GraphError>("assignment"));
}

TEST(CachedKey, ThatCapturesItsGraphOutlivesItInAPrunedCopy) {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  const auto pruned_square = [&] {
    Graph graph;
    const Variable x = graph.variable("x", 3.0);
    const Value y = cached(x * x, [x, token = std::move(token)] { return Key{x.name()}; });
    return prune(std::vector<Value>(), {y}).outputs[0];
  };
  Value y = pruned_square();
  EXPECT_EQ(Session(y.graph()).evaluate(y).item(), 9);
  y = {};
  EXPECT_TRUE(watch.expired());
}

TEST(CachedKey, ThatCapturesItsGraphDoesNotKeepItAlive) {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  Value escaped;
  {
    Graph graph;
    const Variable x = graph.variable("x", 3.0);
    const std::vector<Value> list = {x, Graph().constant(1.0).named("other")};
    const Value y = cached(x * x, [graph, x, list, token = std::move(token), &escaped] {
      escaped = x;
      return Key{graph.find("x").name(), list[1].name()};
    });
    EXPECT_EQ(Session(graph).evaluate(gradient(y, x)).item(), 6);
  }
  // A copy that the key hands out is an ordinary one.
  EXPECT_FALSE(watch.expired());
  EXPECT_EQ(Session(escaped.graph()).evaluate(2 * escaped).item(), 6);
  escaped = {};
  EXPECT_TRUE(watch.expired());
}

}  // namespace
}  // namespace stitch::test
