#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

TEST(Override, CutsDerivativesAtAndAfterABranchOrLoop) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Value branch = cond(a > 0, [&] { return sqrt(a - 5) + sum(x * a); }, [&] { return a * 1; });
  const Value loop = while_loop(
      {a}, [](const auto& state) { return state[0] < 9; },
      [&](const auto& state) { return std::vector{state[0] + sum(x)}; })[0];
  for (const Value& fed : {branch, loop, exp(branch)}) {
    expect_taylor(fed * a * a, a, {{fed, 3.0}}, {12, 12, 6});
  }
}

TEST(Cut, KeepsTheNansOfDroppedEventsOutOfDerivatives) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  for (const Value& kept : {compress(x > 0, sqrt(a * x)), slice(sqrt(a * x), 0, 2)}) {
    expect_taylor(sum(kept), a, {{x, Array::copy({4.0, 9.0, -1.0})}},
                  {7.0710678118654752, 1.7677669529663688, -0.4419417382415922});
  }
}

TEST(Rewrites, KeepTheCheckThatDynamicSizesAgree) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Value b = graph.variable("b", 3.0);
  const Value slopes = gradient(sum(x * a + y * b), {a, b});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_THAT(
        ([&] { session.evaluate(slopes, {{x, Array::zeros({3})}, {y, Array::zeros({2})}}); }),
        throws_with<ShapeError>("'x'", "'y'"));
  });
}

TEST(Rewrites, KeepTheSignOfASelectedZero) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(1 / select(x > 0, -x, 0), {{x, -1.0}}).item(), HUGE_VAL);
  });
}

TEST(Session, SetsByNameAndRefusesToTouchItsOwnCopy) {
  Graph graph;
  const Value x = graph.placeholder("x", {2});
  const Value total = sum(x) * graph.variable("scale", 1.0);
  Session session(graph);
  session.set("scale", 2.0);
  session.bind(x, Array::copy({1.0, 2.0}));
  EXPECT_EQ(session.get("scale").item(), 2);
  EXPECT_EQ(session.evaluate(total).item(), 6);
  EXPECT_THAT([&] { session.touch(x); }, throws_with<FeedError>("'x'", "bind"));
}

TEST(OtherNames, FollowNumPy) {
  static_assert(!std::is_convertible_v<double, Axes>, "max(x, 0.5) must not reduce along axis 0");
  Graph graph;
  const Value x = graph.constant(Array::copy<double>({NAN, -2.0, 0.5}));
  Session session(graph);
  expect_close(session.evaluate(fmax(x, 0)), {0, 0, 0.5}, 0);
  expect_close(session.evaluate(fmin(0, x)), {0, -2, 0}, 0);
  expect_close(session.evaluate(power(fabs(x), 2)), {NAN, 4, 0.25}, 0);
  expect_close(session.evaluate(arctan2(x, 1) - arctan(x)), {NAN, 0, 0}, 1e-15, 1);
}

}  // namespace
}  // namespace stitch::test
