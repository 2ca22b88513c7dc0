#include <cmath>
#include <sstream>

#include "executor/src/cpu/code_cache.h"
#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

std::vector<std::string> lines_with(const std::string& text, std::string_view part) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) != std::string::npos) found.push_back(line);
  }
  return found;
}

// A peak on a background, normalised by quadrature, with a tail behind a select.
struct Likelihood {
  Graph graph;
  Value x = graph.placeholder("x", {kDynamic});
  std::vector<Variable> parameters = {graph.variable("mean", 0.1), graph.variable("width", 1.2),
                                      graph.variable("share", 0.4)};
  Value nll = -sum(log(shape(x) / sum(shape(graph.constant(Array::copy({-1.0, 0.0, 0.5, 2.0}))))));

  [[nodiscard]] Value shape(const Value& at) const {
    const Value z = (at - parameters[0]) / parameters[1];
    return parameters[2] * select(z > -1, exp(-0.5 * z * z), pow(-z, -2.5)) + (1 - parameters[2]);
  }
};

TEST(Planner, MakesOneLoopWithNoPerEventArrayForValueGradientAndHessian) {
  const Likelihood model;
  Session session(model.graph);
  Callable call = session.compile(
      {model.nll, gradient(model.nll, model.parameters), hessian(model.nll, model.parameters)},
      {model.x});
  EXPECT_THAT(
      lines_with(call.plan(), "[?]"),
      testing::ElementsAre(testing::AllOf(HasSubstr("loop over [?]"), HasSubstr("stores nothing"))))
      << call.plan();

  const std::vector<double> events(100'000, 0.3);
  call({Array::view(events)});
  EXPECT_LT(session.statistics().peak_bytes, 10'000);
  EXPECT_EQ(session.statistics().loops_parallel, 1);
}

TEST(Planner, RecomputesRatherThanStoresEventsBetweenTwoPasses) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = exp(x);
  Session session(graph);
  const std::string plan = session.compile({sum(square(y - mean(y)))}, {x}).plan();
  EXPECT_THAT(lines_with(plan, "stores nothing"), testing::SizeIs(2)) << plan;
  EXPECT_THAT(lines_with(plan, "loop"), testing::SizeIs(2));
}

TEST(Planner, KeepsWorkLinearWhenEachPassBuildsOnTheLast) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Value y = x;
  for (int pass = 0; pass < 200; ++pass) y = y - 0.01 * mean(y);
  Session session(graph);
  Callable call = session.compile({sum(y)}, {x});
  for (const std::string& loop : lines_with(call.plan(), "loop")) {
    ASSERT_LE(std::stoi(loop.substr(loop.find(": ") + 2)), 8) << loop;
  }
  EXPECT_NEAR(call({Array::copy({1.0, 2.0, 3.0})})[0].item(), 6 * std::pow(0.99, 200), 1e-13);
}

TEST(Planner, HoldsOnlyWhatTheBackwardPassOfAChainNeeds) {
  constexpr int kLinks = 100;
  constexpr std::int64_t kSize = 10'000;
  Graph graph;
  const Value x = graph.placeholder("x", {kSize});
  // Each link is linear, and makes several arrays that its derivative does not need.
  Value y = x;
  for (int link = 0; link < kLinks; ++link)
    y = concatenate({slice(y, 1, kEnd), slice(y, 0, 1)}) * 1.01;
  Session session(graph, {.cache_bytes = 0});
  const Array slopes = session.evaluate(gradient(sum(square(y)), x),
                                        {{x, Array::copy(std::vector<double>(kSize, 1))}});
  expect_close(slopes, std::vector<double>(kSize, 2 * std::pow(1.01, 2 * kLinks)), 1e-13);
  EXPECT_LE(session.statistics().peak_bytes, 6 * kSize * sizeof(double));
  EXPECT_LT(session.statistics().bytes_held, kSize);
}

TEST(Planner, HandlesAChainAMillionNodesDeep) {
  constexpr int kDepth = 1'000'000;
  Graph graph;
  const Variable x = graph.variable("x", 1.0);
  Value y = x;
  for (int i = 0; i < kDepth; ++i) y = y * 1.000001;
  const std::vector<Array> results = Session(graph).run({y, gradient(y, x)});
  EXPECT_NEAR(results[0].item(), std::pow(1.000001, kDepth), 1e-9);
  EXPECT_NEAR(results[1].item(), std::pow(1.000001, kDepth), 1e-9);
}

TEST(Planner, CompilesALoopOfAnyLengthOnceItHasEnoughElements) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable rate = graph.variable("rate", 1.0);
  Value y = x;
  for (int i = 0; i < 30'000; ++i) y = y * rate;
  Session session(graph);
  const Value slope = gradient(sum(y), rate);
  const std::vector<double> few(100, 1.0);
  EXPECT_EQ(session.evaluate(slope, {{x, Array::view(few)}}).item(), 3e6);
  EXPECT_EQ(session.statistics().loops_compiled, 0);
  const std::vector<double> more(200, 1.0);
  EXPECT_EQ(session.evaluate(slope, {{x, Array::view(more)}}).item(), 6e6);
  EXPECT_EQ(session.statistics().loops_compiled, detail::can_compile() ? 1 : 0);
}

}  // namespace
}  // namespace stitch::test
