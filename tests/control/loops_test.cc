#include <cmath>
#include <thread>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

/// base^count, by repeated products.
Value power_by_loop(const Value& base, const Value& count) {
  return while_loop(
      {ones_like(base), zeros_like(count)}, [&](const Values& state) { return state[1] < count; },
      [&](const Values& state) { return Values{state[0] * base, state[1] + 1}; })[0];
}

/// The polynomial with these coefficients, highest first, and its partial sums.
Scanned horner(const Value& coefficients, const Value& x, bool reverse = false) {
  const auto step = [&](const Values& state, const Values& entries) {
    const Value next = state[0] * x + entries[0];
    return Scanned{{next}, {next}};
  };
  return scan({zeros_like(x)}, {coefficients}, step, {.reverse = reverse});
}

TEST(WhileLoop, IsTwiceDifferentiableForAnyTripCount) {
  Graph graph;
  const Value x = graph.variable("x", 1.5);
  const Value n = graph.placeholder("n", {}, DType::kInt64);
  const Value y = power_by_loop(x, n);
  expect_taylor(y, x, {{n, 0.0}}, {1, 0, 0});
  expect_taylor(y, x, {{n, 1.0}}, {1.5, 1, 0});
  expect_taylor(y, x, {{n, 4.0}}, {5.0625, 13.5, 27});
}

TEST(WhileLoop, HasThirdDerivatives) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const Value y = power_by_loop(x, graph.constant(5.0));
  expect_taylor(gradient(y, x), x, {}, {80, 160, 240});
}

TEST(WhileLoop, DifferentiatesNewtonsSquareRoot) {
  Graph graph;
  const Value a = graph.variable("a", 4.0);
  const Value root = while_loop(
      {a}, [&](const Values& x) { return abs(x[0] * x[0] - a) > 1e-15; },
      [&](const Values& x) { return Values{0.5 * (x[0] + a / x[0])}; })[0];
  expect_taylor(root, a, {}, {2, 0.25, -0.03125});
}

TEST(WhileLoop, NestsWithLoopsAndBranches) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  // x + x^2 - x + x^4: the term k = 3 takes the other branch.
  const auto step = [&](const Values& state) {
    const Value& k = state[1];
    const Value term = cond(k != 3, [&] { return power_by_loop(x, k); }, [&] { return -x; });
    return Values{state[0] + term, k + 1};
  };
  const Value y = while_loop(
      {graph.constant(0.0), graph.constant(1.0)}, [](const Values& state) { return state[1] < 5; },
      step)[0];
  expect_taylor(y, x, {}, {20, 36, 50});
}

TEST(WhileLoop, IgnoresANanThatNoTripReads) {
  Graph graph;
  const Value x = graph.variable("x", -1.0);
  const Value y = x * x * power_by_loop(sqrt(x), graph.constant(0.0));
  expect_taylor(y, x, {}, {1, -2, 2});
}

TEST(WhileLoop, CanBeCancelled) {
  Graph graph;
  const Value limit = graph.placeholder("limit", {});
  const Value y = power_by_loop(graph.constant(1.0), limit);
  on_each_engine(graph, [&](Session& session) {
    std::jthread canceller([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) session.cancel();
    });
    EXPECT_THROW(session.evaluate(y, {{limit, INFINITY}}), Cancelled);
    canceller = {};
    EXPECT_EQ(session.evaluate(y, {{limit, 3.0}}).item(), 1);
  });
}

TEST(WhileLoop, RunsAssertions) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const auto step = [](const Values& state) {
    return Values{after(state[0] - 2, {assert_that(state[0] >= 2, "it is odd")})};
  };
  const Value y = while_loop({x}, [](const Values& state) { return state[0] > 0; }, step)[0];
  on_each_engine(graph, [&](Session& session) {
    EXPECT_THAT([&] { session.evaluate(y, {{x, 5.0}}); }, throws_with<RunError>("it is odd"));
    EXPECT_EQ(session.evaluate(y, {{x, 6.0}}).item(), 0);
  });
}

TEST(WhileLoop, ChecksItsBody) {
  Graph graph;
  const Variable x = graph.variable("x", 1.0);
  Value leaked;
  const auto loop = [&](const std::function<Values(const Values&)>& step) {
    return [=] { return while_loop({x}, [](const Values& state) { return state[0] < 9; }, step); };
  };
  EXPECT_THAT(loop([&](const Values& state) { return Values{assign(x, state[0])}; }),
              throws_with<GraphError>("'x'", "carry the value"));
  EXPECT_THAT(loop([](const Values&) { return Values(); }), throws_with<ShapeError>("0 values"));
  EXPECT_THAT(loop([](const Values& state) { return Values{stack(state)}; }),
              throws_with<ShapeError>("keep its initial type and shape"));
  EXPECT_THAT(loop([](const Values& state) { return Values{state[0] > 0}; }),
              throws_with<TypeError>("keep its initial type and shape"));
  loop([&](const Values& state) { return Values{leaked = state[0] + 1}; })();
  EXPECT_THAT([&] { Session(graph).evaluate(leaked); }, throws_with<GraphError>("only inside"));
}

TEST(Scan, StacksOutputsInEitherDirection) {
  Graph graph;
  const Value c = graph.placeholder("c", {kDynamic});
  const Value x = graph.constant(10.0);
  const Values fetches = {horner(c, x).outputs[0], horner(c, x, true).outputs[0]};
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> sums = session.run(fetches, {{c, Array::copy({1.0, 2.0, 3.0})}});
    expect_close(sums[0], {1, 12, 123}, 0);
    expect_close(sums[1], {321, 32, 3}, 0);
  });
}

TEST(Scan, DifferentiatesStateOutputsAndSequences) {
  Graph graph;
  const Value c = graph.placeholder("c", {kDynamic});
  const Value x = graph.variable("x", 2.0);
  const std::vector<Feed> feeds = {{c, Array::copy({4.0, 3.0, 2.0, 1.0})}};
  expect_taylor(horner(c, x).state[0], x, feeds, {49, 62, 54});
  expect_taylor(horner(c, x, true).state[0], x, feeds, {26, 23, 16});
  expect_taylor(sum(horner(c, x).outputs[0]), x, feeds, {88, 85, 62});
  expect_taylor(horner(c * x, x).state[0], x, feeds, {98, 173, 232});
  expect_taylor(horner(c * x, x).state[0], x, {{c, Array::zeros({0})}}, {0, 0, 0});
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(gradient(horner(c, x).state[0], c), feeds), {8, 4, 2, 1}, 0);
  });
}

TEST(Scan, KeepsTheSizesOfOutputsWithoutSteps) {
  Graph graph;
  const Value c = graph.placeholder("c", {kDynamic});
  const Value x = graph.placeholder("x", {kDynamic});
  const Scanned result = horner(c, x);
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> out =
        session.run({result.outputs[0], result.state[0], gradient(sum(result.outputs[0]), x)},
                    {{c, Array::zeros({0})}, {x, Array::copy({1.0, 2.0})}});
    EXPECT_EQ(out[0].shape(), Shape({0, 2}));
    expect_close(out[1], {0, 0}, 0);
    expect_close(out[2], {0, 0}, 0);
  });
}

TEST(Scan, ActivatesStateThatMovesOnlyAfterSomeTrips) {
  Graph graph;
  const Value x = graph.variable("x", 3.0);
  const Value one = graph.constant(1.0);
  const auto shift = [](const Values& s, const Values&) {
    return Scanned{{s[1], s[2], s[2] * s[2]}};
  };
  expect_taylor(scan({one, one, x}, {}, shift, {.length = 3}).state[0], x, {}, {9, 6, 2});
}

TEST(Scan, KeepsDeadBranchesDead) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const auto root_of_entry = [&](const Values&, const Values& at) {
    return Scanned{{}, {sqrt(a * at[0])}};
  };
  const auto root_of_state = [](const Values& s, const Values&) { return Scanned{{sqrt(s[0])}}; };
  for (const Value& roots : {scan({}, {x}, root_of_entry).outputs[0],
                             scan({a * x}, {}, root_of_state, {.length = 1}).state[0]}) {
    expect_taylor(sum(select(x > 0, roots, 0)), a, {{x, Array::copy({4.0, -1.0, 0.0, 9.0})}},
                  {7.0710678118654752, 1.7677669529663688, -0.4419417382415922});
  }
}

TEST(Scan, GivesTheSameBatchedHessianAsUnrolling) {
  constexpr int kCount = 70;
  Graph graph;
  std::vector<double> start(kCount);
  for (int i = 0; i < kCount; ++i) start[i] = std::cos(i);
  const Value p = graph.variable("p", Array::copy(start));
  const auto next = [&](const Value& state, const Value& entry) {
    return cond(entry > 0, [&] { return sin(state + entry); }, [&] { return state * entry; });
  };
  const auto step = [&](const Values& s, const Values& at) { return Scanned{{next(s[0], at[0])}}; };
  const Value looped = scan({sum(p * p)}, {p}, step).state[0];
  Value unrolled = sum(p * p);
  for (int i = 0; i < kCount; ++i) {
    unrolled = start[i] > 0 ? sin(unrolled + at(p, i)) : unrolled * at(p, i);
  }
  const std::vector<double> expected =
      to_doubles(Session(graph, {.engine = Engine::kReference}).evaluate(hessian(unrolled, p)));
  const Value curvature = hessian(looped, p);
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(curvature), expected, 1e-10, 1e-6);
  });
}

TEST(Scan, ChecksLengthsAndShapes) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const Value two = graph.placeholder("two", {2});
  const auto keep = [](const Values& s, const Values& at) { return Scanned{s, at}; };
  EXPECT_THAT([&] { return scan({x}, {}, keep); }, throws_with<ShapeError>("a length"));
  EXPECT_THAT([&] { return scan({}, {sum(x)}, keep); }, throws_with<ShapeError>("no axis"));
  EXPECT_THAT([&] { return scan({}, {two, graph.placeholder("three", {3})}, keep); },
              throws_with<ShapeError>("'two'", "'three'"));
  EXPECT_THROW(std::ignore = scan({}, {two}, keep, {.length = 3}), ShapeError);
  EXPECT_THROW(std::ignore = scan({x}, {}, keep, {.length = -1}), ShapeError);

  const Value uneven = scan({}, {x, y}, keep).outputs[0];
  const auto grow = [](const Values& s, const Values&) {
    return Scanned{{concatenate({s[0], s[0]})}};
  };
  const Value growing = scan({x}, {}, grow, {.length = 2}).state[0];
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Feed> feeds = {{x, Array::zeros({2})}, {y, Array::zeros({3})}};
    EXPECT_THAT([&] { session.evaluate(uneven, feeds); }, throws_with<ShapeError>("one per step"));
    EXPECT_THAT([&] { session.evaluate(growing, feeds); }, throws_with<ShapeError>("[2] to [4]"));
  });
}

}  // namespace
}  // namespace stitch::test
