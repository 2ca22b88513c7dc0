#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

// The plain derivative of log(1 + exp(x)) is NaN where exp(x) overflows.
Value softplus_value(const Value& x) { return select(x > 700, x, log1p(exp(x))); }

Value forward_softplus(const Value& x) {
  return custom_jvp(softplus_value(x), {x}, [](const Value& y, const Values& tangents) {
    return -expm1(-y) * tangents[0];
  });
}

Value reverse_softplus(const Value& x) {
  return custom_vjp(softplus_value(x), {x}, [&](const Value&, const Value& cotangent) {
    return Values{cotangent / (1 + exp(-x))};
  });
}

TEST(CustomDerivative, ServesBothModesToAnyOrder) {
  for (const auto softplus : {forward_softplus, reverse_softplus}) {
    Graph graph;
    const Value x = graph.placeholder("x", {});
    expect_taylor(softplus(x), x, {{x, 0.0}}, {M_LN2, 0.5, 0.25});
    expect_taylor(softplus(x), x, {{x, 800.0}}, {800, 1, 0});
    expect_taylor(hessian(softplus(x), x), x, {{x, std::log(3.0)}}, {3. / 16, -3. / 32, -3. / 128});
  }
}

TEST(CustomDerivative, ReplacesTheDerivativeOfTheValue) {
  Graph graph;
  const Value x = graph.variable("x", 2.5);
  const Value straight =
      custom_jvp(floor(x), {x}, [](const Value&, const Values& t) { return t[0]; });
  expect_taylor(straight * straight, x, {}, {4, 4, 2});

  const Value clipped = custom_vjp(
      x, {x}, [](const Value&, const Value& cotangent) { return Values{clip(cotangent, -1, 1)}; });
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(gradient(100 * clipped, x), {{x, 1.0}}).item(), 1);
  });
}

TEST(CustomDerivative, DifferentiatesASolverImplicitly) {
  Graph graph;
  const Value a = graph.variable("a", 8.0);
  const Value n = graph.variable("n", 3.0);
  // Bisection for x^n = a has no useful derivative of its own.
  const auto halve = [&](const Values& range, const Values&) {
    const Value middle = 0.5 * (range[0] + range[1]);
    const Value is_low = pow(middle, n) < a;
    return Scanned{{select(is_low, middle, range[0]), select(is_low, range[1], middle)}};
  };
  const Value found =
      scan({graph.constant(0.0), graph.constant(9.0)}, {}, halve, {.length = 60}).state[0];
  const Value root = custom_jvp(found, {a, n}, [&](const Value& x, const Values& d) {
    return x * (d[0] / a - log(x) * d[1]) / n;
  });
  expect_taylor(root, a, {}, {2, 1. / 12, -1. / 144});
  expect_taylor(root, n, {}, {2, -2 * M_LN2 / 3, 2 * M_LN2 * (M_LN2 + 2) / 9});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(gradient(root, a), {{found, 2.0}}).item(), 0);
    EXPECT_DOUBLE_EQ(session.evaluate(gradient(root, a), {reuse(found, 2.0)}).item(), 1. / 12);
  });
}

TEST(CustomDerivative, SurvivesVmapAndLoops) {
  for (const auto softplus : {forward_softplus, reverse_softplus}) {
    Graph graph;
    const Value a = graph.variable("a", 0.0);
    const Value x = a + graph.constant(Array::copy({0.0, 800.0}));
    const auto one = [&](const Values& example) { return Values{softplus(example[0])}; };
    const auto step = [&](const Values&, const Values& at) { return Scanned{{}, one(at)}; };
    expect_taylor(sum(vmap({x}, one)[0]), a, {}, {800 + M_LN2, 1.5, 0.25});
    expect_taylor(sum(scan({}, {x}, step).outputs[0]), a, {}, {800 + M_LN2, 1.5, 0.25});
  }
}

TEST(CustomDerivative, ChecksWhatTheRuleGives) {
  Graph graph;
  const Value x = graph.placeholder("x", {2});
  const auto first = [](const Value&, const Values& tangents) { return tangents[0]; };
  const auto none = [](const Value&, const Value&) { return Values(); };
  EXPECT_THAT([&] { return custom_jvp(sum(x), {x}, first); }, throws_with<ShapeError>("its rule"));
  EXPECT_THAT([&] { return custom_vjp(x, {x}, none); }, throws_with<ShapeError>("0 derivatives"));
  EXPECT_THROW(std::ignore = custom_jvp(x > 0, {x}, first), TypeError);
}

TEST(Checkpoint, KeepsValuesAndDerivatives) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const auto cube = [&](const Values& in) { return Values{in[0] * in[0] * x}; };
  expect_taylor(checkpoint(checkpoint({x}, cube), cube)[0], x, {}, {128, 448, 1344});
}

TEST(Checkpoint, ComputesItsBodyAgainForTheGradient) {
  int calls = 0;
  const UserOp counted({
      .name = "counted",
      .compute = [&](const std::vector<Array>& in) { return ++calls, in; },
      .jvp = [](const Values&, const Values&, const Values& tangents) { return tangents; },
  });
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const auto body = [&](const Values& in) { return Values{sin(counted(in)[0])}; };
  for (const auto& [y, expected] : {std::pair{body({x})[0], 1}, {checkpoint({x}, body)[0], 2}}) {
    calls = 0;
    EXPECT_NEAR(Session(graph).run({y, gradient(y, x)})[1].item(), std::cos(2), 1e-15);
    EXPECT_EQ(calls, expected);
  }
}

}  // namespace
}  // namespace stitch::test
