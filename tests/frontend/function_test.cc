#include <stdexcept>
#include <thread>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

Values cubed(const Values& x) { return {square(x[0]).named("square") * x[0]}; }

/// Collects warnings while it lives.
class Warnings {
 public:
  Warnings()
      : previous_(set_warning_handler([this](std::string_view text) { seen.emplace_back(text); })) {
  }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { set_warning_handler(previous_); }

  std::vector<std::string> seen;

 private:
  WarningHandler previous_;
};

TEST(Function, TracesOncePerSignatureForAllGraphs) {
  int traces = 0;
  const Function cube([&](const Values& x) { return ++traces, cubed(x); });
  for (int i = 0; i < 3; ++i) {
    Graph graph;
    const Value x = graph.variable("x", 2.0);
    expect_taylor(cube({x})[0], x, {}, {8, 12, 12});
  }
  EXPECT_EQ(cube({3.0})[0].item(), 27);
  EXPECT_EQ(traces, 1);
  expect_close(cube({Array::copy({1.0, 2.0})})[0], {1, 8}, 0);
  EXPECT_EQ(cube({Array::scalar<std::int64_t>(2)})[0].dtype(), DType::kInt64);
  EXPECT_EQ(traces, 3);
  EXPECT_EQ(cube.statistics().misses, 3);
  EXPECT_EQ(cube.statistics().hits, 3);
}

TEST(Function, FollowsItsKeyAndRetrace) {
  double scale = 2;
  double offset = 0;
  Function line([&](const Values& x) { return Values{scale * x[0] + offset}; },
                {.key = [&] { return Key{scale}; }});
  EXPECT_EQ(line({1.0})[0].item(), 2);
  scale = 3;
  EXPECT_EQ(line({1.0})[0].item(), 3);
  scale = 2;
  offset = 10;
  EXPECT_EQ(line({1.0})[0].item(), 2);
  EXPECT_EQ(line.statistics().misses, 2);
  line.retrace();
  EXPECT_EQ(line({1.0})[0].item(), 12);
}

TEST(Function, SharesOneTraceOverItsSignature) {
  const Function average([](const Values& x) { return Values{mean(x[0])}; },
                         {.name = "average", .signature = {{{{kDynamic}}}}});
  EXPECT_EQ(average({Array::copy({1.0, 2.0})})[0].item(), 1.5);
  EXPECT_EQ(average({Array::copy({1.0, 2.0, 6.0})})[0].item(), 3);
  Graph graph;
  EXPECT_EQ(Session(graph).evaluate(average({graph.constant(Array::copy({7.0}))})[0]).item(), 7);
  EXPECT_EQ(average.statistics().misses, 1);
  EXPECT_THAT([&] { average({1.0}); }, throws_with<ShapeError>("'average'", "float64[?]"));
  EXPECT_THAT([&] { average({1.0, 2.0}); }, throws_with<ShapeError>("2 arguments"));
  EXPECT_THAT([&] { average({Array::zeros({1}, DType::kBool)}); }, throws_with<TypeError>("bool"));
}

TEST(Function, NestsAndWorksInLoops) {
  const Function cube(cubed);
  const Function ninth([&](const Values& x) {
    const auto step = [&](const Values& state, const Values&) { return Scanned{cube(state)}; };
    return cube(scan(x, {}, step, {.length = 1}).state);
  });
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  expect_taylor(ninth({x})[0], x, {}, {512, 2304, 9216});
  EXPECT_EQ(cube.statistics().misses, 1);
}

TEST(Function, GivesEachCallNodesThatCanBeFedByName) {
  const Function slope([](const Values& x) { return Values{gradient(cubed(x)[0], x[0])}; },
                       {.name = "slope"});
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  Values calls;
  for (const char* name : {"a", "b"}) {
    const Scope scope(graph, name);
    calls.push_back(slope({x})[0]);
  }
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(stack(calls), {{"a/slope/square", 5.0}}), {5, 12}, 0);
    expect_close(session.evaluate(stack(calls), {{"b/slope/square", 5.0}}), {12, 5}, 0);
  });
}

TEST(Function, SharesTheVariablesThatItUsesOrMakes) {
  Graph graph;
  const Variable weight = graph.variable("weight", 3.0);
  const Function layer(
      [&](const Values& x) {
        const Variable calls = graph.variable("calls", 0.0);
        return Values{weight * x[0], assign(calls, calls + 1)};
      },
      {.graph = graph});
  const Values first = layer({graph.constant(2.0)});
  const Values second = layer({first[0]});
  expect_taylor(second[0], weight, {}, {18, 12, 4});
  on_each_engine(graph, [&](Session& session) {
    session.evaluate(first[0]);
    EXPECT_EQ(session.evaluate(first[1]).item(), 1);
    EXPECT_EQ(session.evaluate(second[1]).item(), 2);
  });
  EXPECT_EQ(layer({5.0})[0].item(), 15);
  EXPECT_EQ(layer({5.0})[1].item(), 2);
  EXPECT_EQ(layer.statistics().misses, 1);
  EXPECT_THAT([&] { return layer({Graph().constant(1.0)}); },
              throws_with<GraphError>("two graphs"));
}

TEST(Function, HasAConcreteFormForSessions) {
  const Function cube(cubed);
  const ConcreteFunction concrete = cube.concrete({{{kDynamic}}});
  const Value& x = concrete.inputs[0];
  expect_close(Session(concrete.graph)
                   .evaluate(gradient(sum(concrete.outputs[0]), x), {{x, Array::copy({1.0, 2.0})}}),
               {3, 12}, 0);
  EXPECT_TRUE(cube.concrete({{{kDynamic}}}).inputs[0].is(x));
}

TEST(Function, IsBoundedAndWarnsOnceWhenItAlwaysTraces) {
  const Warnings warnings;
  const Function cube(cubed, {.name = "cube", .capacity = 2});
  for (int size = 0; size < 20; ++size) cube({Array::zeros({size})});
  EXPECT_EQ(cube.statistics().traces, 2);
  EXPECT_THAT(warnings.seen, testing::ElementsAre(testing::HasSubstr("'cube'")));

  const Function reused(cubed);
  for (int i = 0; i < 40; ++i) reused({Array::zeros({i / 2})});
  EXPECT_EQ(warnings.seen.size(), 1);
}

TEST(Function, KeepsNothingOfAFailedTrace) {
  bool fails = true;
  const Function flaky([&](const Values& x) { return fails ? throw std::logic_error("no") : x; });
  EXPECT_THROW(flaky({1.0}), std::logic_error);
  fails = false;
  EXPECT_EQ(flaky({1.0})[0].item(), 1);

  const Function endless([&endless](const Values& x) { return endless(x); });
  EXPECT_THAT([&] { endless({1.0}); }, throws_with<GraphError>("while_loop"));
  EXPECT_THROW(Function(nullptr), GraphError);
}

TEST(Function, ServesManyThreadsWithOneTrace) {
  const Function cube(cubed);
  Graph graph;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (const double x : {1.0, 2.0, 3.0, 4.0}) {
    threads.emplace_back([&, x] {
      for (int i = 0; i < 20; ++i) {
        EXPECT_EQ(cube({x})[0].item(), x * x * x);
        EXPECT_EQ(Session(graph).evaluate(cube({graph.constant(x)})[0]).item(), x * x * x);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(cube.statistics().misses, 1);
}

}  // namespace
}  // namespace stitch::test
