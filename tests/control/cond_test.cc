#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

TEST(Cond, HasTheDerivativesOfTheBranchTaken) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value y = cond(x > 0, [&] { return sqrt(x); }, [&] { return x * x * x; });
  expect_taylor(y, x, {{x, 4.0}}, {2, 0.25, -0.03125});
  expect_taylor(y, x, {{x, -2.0}}, {-8, 12, -12});
}

TEST(Cond, DoesNotRunTheOtherBranch) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const auto checked = [&] { return after(x, {assert_that(x > 1, "x is small")}); };
  const Value y = cond(x > 0, checked, [&] { return -x; });
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(y, {{x, -3.0}}).item(), 3);
    EXPECT_THAT([&] { session.evaluate(y, {{x, 0.5}}); }, throws_with<RunError>("x is small"));
    EXPECT_EQ(session.evaluate(y, {{x, 2.0}}).item(), 2);
  });
}

TEST(Cond, IgnoresANanThatOnlyTheOtherBranchReads) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value root = sqrt(x);
  const Value y = cond(x > 0, [&] { return 2 * root; }, [&] { return x * x; });
  expect_taylor(y, x, {{x, -3.0}}, {9, -6, 2});
  expect_taylor(y, x, {{x, 4.0}}, {4, 0.5, -0.0625});
}

TEST(Cond, PassesDeadBranchesInAndOut) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Value roots = sqrt(a * x);
  const auto other = [&] { return a * x; };
  const Value select_outside = select(x > 0, cond(a > 0, [&] { return sqrt(a * x); }, other), 0);
  const Value select_inside = cond(a > 0, [&] { return select(x > 0, roots, 0); }, other);
  for (const Value& terms : {select_outside, select_inside}) {
    expect_taylor(sum(terms), a, {{x, Array::copy({4.0, -1.0, 0.0, 9.0})}},
                  {7.0710678118654752, 1.7677669529663688, -0.4419417382415922});
  }
}

TEST(Cond, NestsAndGivesSeveralResults) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const auto positive = [&] {
    const Value inner = cond(x > 1, [&] { return x * x; }, [&] { return exp(x); });
    return Values{inner, x > 2};
  };
  const Values y = cond(x > 0, positive, [&] { return Values{graph.constant(7.0), x > -1}; });
  expect_taylor(y[0], x, {{x, 3.0}}, {9, 6, 2});
  expect_taylor(y[0], x, {{x, 1.0}}, {M_E, M_E, M_E});
  expect_taylor(y[0], x, {{x, -1.0}}, {7, 0, 0});
  EXPECT_EQ(Session(graph).evaluate(y[1], {{x, 3.0}}).item(), 1);
}

TEST(Cond, LetsDynamicSizesDiffer) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.placeholder("a", {});
  const Value y = cond(
      a > 0, [&] { return a * slice(x, 1, kEnd); },
      [&] { return a * a * graph.constant(Array::copy({5.0})); });
  const Array values = Array::copy({1.0, 2.0, 3.0});
  expect_taylor(sum(y * y), a, {{x, values}, {a, 2.0}}, {52, 52, 26});
  expect_taylor(sum(y * y), a, {{x, values}, {a, -1.0}}, {25, -100, 300});
}

TEST(Cond, ReadsTheSizeOfACaptureWithoutComputingIt) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value failing = gather(x, 99) * x;
  const Value three = size(graph.constant(Array::zeros({3})));
  const auto branch = [&] { return Values{ones_like(failing), broadcast_to(sum(x), {three})}; };
  const Values y = cond(sum(x) > 0, branch, branch);
  EXPECT_EQ(y[1].shape(), Shape({3}));
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(y[0], {{x, Array::copy({1.0, 2.0})}}), {1, 1}, 0);
  });
}

TEST(Cond, KeepsAHandMadeCache) {
  Graph graph;
  const Variable a = graph.variable("a", 2.0);
  const Variable is_valid = graph.variable("is_valid", Array::scalar(false));
  Variable stored = graph.variable("stored", 0.0);
  const Value y = cond(
      is_valid, [&] { return stored; },
      [&] { return after(assign(stored, a * a), {assign(is_valid, true)}); });
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(gradient(y, a)).item(), 4);
    EXPECT_EQ(session.evaluate(y).item(), 4);
    session.set(a, 3.0);
    EXPECT_EQ(session.evaluate(y).item(), 4);
    EXPECT_EQ(session.evaluate(gradient(y, a)).item(), 0);
    session.set(is_valid, Array::scalar(false));
    EXPECT_EQ(session.evaluate(y).item(), 9);
    EXPECT_EQ(session.get(stored).item(), 9);
  });
}

TEST(Cond, AssignsOnlyAlongThePathTaken) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Variable last = graph.variable("last", 0.0);
  const auto inner = [&] {
    return cond(x > 1, [&] { return assign(last, x); }, [&] { return 2 * x; });
  };
  const Value y = cond(x > 0, inner, [&] { return assign(last, -x); });
  on_each_engine(graph, [&](Session& session) {
    for (const auto& [fed, expected] : {std::pair{5.0, 5}, {0.5, 5}, {-2.0, 2}}) {
      session.evaluate(y, {{x, fed}});
      EXPECT_EQ(session.get(last).item(), expected);
    }
  });
}

TEST(Cond, StopsADerivativeInsideItAtANodeFedOutside) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const Value y = x * x;
  const Value z = y * y * y + x;
  const auto slope = [&] { return gradient(z, x); };
  const Value nested = cond(x > 0, [&] { return cond(x > 1, slope, slope); }, slope);
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(nested).item(), 193);
    EXPECT_EQ(session.evaluate(nested, {{y, 5.0}}).item(), 1);
    EXPECT_EQ(session.evaluate(nested, {reuse(y, 4.0)}).item(), 193);
  });
}

TEST(Cond, RefusesAFeedOrParameterFromInside) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  Value leaked;
  const auto branch = [&] {
    leaked = exp(x).named("inner");
    return leaked + 1;
  };
  const Value y = cond(x > 0, branch, [&] { return -x; });
  Session session(graph);
  const auto is_refused = throws_with<GraphError>("'inner'", "inside a branch");
  EXPECT_THAT([&] { session.evaluate(y, {{leaked, 1.0}}); }, is_refused);
  EXPECT_THAT([&] { session.evaluate(y, {{"inner", 1.0}}); }, is_refused);
  EXPECT_THAT([&] { return gradient(y, leaked); }, is_refused);
}

TEST(Cond, ChecksItsArguments) {
  Graph graph;
  const Value x = graph.placeholder("x", {2});
  const Value flag = sum(x) > 0;
  const auto whole = [&] { return -x; };
  EXPECT_THAT([&] { return cond(x > 0, whole, whole); }, throws_with<ShapeError>("bool scalar"));
  EXPECT_THAT([&] { return cond(sum(x), whole, whole); }, throws_with<TypeError>("bool scalar"));
  EXPECT_THAT([&] { return cond(flag, whole, [&] { return sum(x); }); },
              throws_with<ShapeError>("both branches", "cond_test.cc"));
  EXPECT_THAT([&] { return cond(flag, whole, [&] { return x > 0; }); },
              throws_with<TypeError>("both branches"));
  EXPECT_THAT([&] { return cond(flag, whole, [] { return Graph().constant(1.0); }); },
              throws_with<GraphError>("another graph"));
  EXPECT_THAT([&] { return cond(flag, whole, [] { return Value(); }); },
              throws_with<GraphError>("empty Value"));
  EXPECT_THAT([&] { return cond(flag, whole, std::function<Value()>()); },
              throws_with<GraphError>("function is empty"));
}

}  // namespace
}  // namespace stitch::test
