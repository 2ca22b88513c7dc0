#include <thread>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

TEST(Names, FindTheirNodes) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value y = exp(x).named("y");
  EXPECT_TRUE(graph.find("x").is(x));
  EXPECT_TRUE(graph.find("y").is(y));
  EXPECT_THAT(log(x).name(), testing::StartsWith("log#"));
  EXPECT_THAT([&] { return graph.find("z"); }, throws_with<GraphError>("'z'"));
}

TEST(Names, ThatTwoNodesShareAreAmbiguous) {
  Graph graph;
  graph.variable("mean", 0.0);
  graph.variable("mean", 1.0);
  EXPECT_THAT([&] { return graph.find("mean"); },
              throws_with<GraphError>("ambiguous", "names_test.cc"));
}

TEST(Names, CanBeGivenTwiceToOneNode) {
  Graph graph;
  const Value x = graph.placeholder("x", {}).named("x").named("alias");
  EXPECT_TRUE(graph.find("x").is(x));
  EXPECT_TRUE(graph.find("alias").is(x));
  EXPECT_EQ(x.name(), "x");
}

TEST(Scopes, NestAndEnd) {
  Graph graph;
  {
    const Scope outer(graph, "signal");
    {
      const Scope inner(graph, "peak");
      EXPECT_EQ(graph.variable("mean", 0.0).name(), "signal/peak/mean");
    }
    EXPECT_THAT(exp(graph.find("signal/peak/mean")).name(), testing::StartsWith("signal/exp#"));
  }
  EXPECT_EQ(graph.variable("mean", 0.0).name(), "mean");
}

TEST(Scopes, BelongToOneGraphAndOneThread) {
  Graph graph;
  const Scope scope(graph, "signal");
  EXPECT_EQ(Graph().variable("a", 0.0).name(), "a");
  std::thread([&] { EXPECT_EQ(graph.variable("b", 0.0).name(), "b"); }).join();
}

TEST(Values, KeepTheirGraphAlive) {
  const Value x = Graph().variable("x", 2.0);
  EXPECT_EQ(Session(x.graph()).evaluate(x * x).item(), 4);
}

TEST(Values, ThatAreEmptyOrNoVariableAreRefused) {
  EXPECT_THAT([] { return Value().shape(); }, throws_with<GraphError>("empty"));
  EXPECT_THAT([] { return Variable(Graph().constant(1.0)); },
              throws_with<GraphError>("Graph::variable"));
}

TEST(Graph, ListsVariablesInOrderAndCopiesWhatItIsGiven) {
  Graph graph;
  std::vector<double> numbers = {1, 2};
  const Variable first = graph.variable("z", Array::view(numbers));
  const Value constant = graph.constant(Array::view(numbers));
  const Variable second = graph.variable("a", 0.0);
  numbers[0] = 9;
  ASSERT_EQ(graph.variables().size(), 2);
  EXPECT_TRUE(graph.variables()[0].is(first));
  EXPECT_TRUE(graph.variables()[1].is(second));
  expect_close(Session(graph).evaluate(first + constant), {2, 4}, 0);
}

}  // namespace
}  // namespace stitch::test
