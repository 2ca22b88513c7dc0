#include "tests/support/engines.h"

namespace stitch::test {
namespace {

TEST(Prune, KeepsOnlyWhatLiesBetweenInputsAndOutputs) {
  Graph graph;
  const Value raw = graph.placeholder("raw", {kDynamic});
  const Value scaled = (raw * graph.variable("gain", 10.0)).named("scaled");
  const Variable w = graph.variable("w", 3.0);
  const Value cost = (sum(w * w * scaled) * cast(size(raw), DType::kFloat64)).named("cost");

  const PrunedGraph pruned = prune({scaled}, {cost, gradient(cost, w)});
  EXPECT_THROW(std::ignore = pruned.graph.find("raw"), GraphError);
  ASSERT_EQ(pruned.graph.variables().size(), 1);
  const std::vector<Feed> feeds = {{"scaled", Array::copy({1.0, 4.0})}};
  expect_taylor(pruned.graph.find("cost"), pruned.graph.find("w"), feeds, {90, 60, 20});
  EXPECT_EQ(Session(pruned.graph).evaluate(pruned.outputs[1], feeds).item(), 60);
}

TEST(Prune, TreatsAnInputAsAFeedDoes) {
  Graph graph;
  const Variable x = graph.variable("x", 2.0);
  const Value y = x * x;
  const Value z = cached(y * y * y) + x;
  const PrunedGraph pruned = prune({y}, {z, gradient(z, x)});
  on_each_engine(pruned.graph, [&](Session& session) {
    session.bind(pruned.inputs[0], 5.0);
    EXPECT_EQ(session.evaluate(pruned.outputs[0]).item(), 127);
    EXPECT_EQ(session.evaluate(pruned.outputs[1]).item(), 1);
    session.bind(pruned.inputs[0], 1.0);
    EXPECT_EQ(session.evaluate(pruned.outputs[0]).item(), 3);
  });
}

TEST(Prune, KeepsCachesAndTheMeaningOfLaterFeeds) {
  Graph graph;
  const Variable x = graph.variable("x", 2.0);
  const Value y = cached(x * x).named("y");
  const PrunedGraph pruned = prune({x}, {gradient(y * y * y + x, x)});
  Session session(pruned.graph);
  EXPECT_EQ(session.evaluate(pruned.outputs[0], {{"x", 2.0}}).item(), 193);
  EXPECT_EQ(session.evaluate(pruned.outputs[0], {{"x", 9.0}}).item(), 193);
  EXPECT_EQ(session.evaluate(pruned.outputs[0], {{"x", 2.0}, {"y", 5.0}}).item(), 1);
}

TEST(Prune, NamesWhatIsWrongWithItsInputs) {
  Graph graph;
  const Value a = graph.placeholder("a", {});
  const Value b = graph.placeholder("b", {});
  EXPECT_THAT([&] { return prune({a}, {a + b}); }, throws_with<GraphError>("need 'b'"));
  EXPECT_THAT([&] { return prune({a, a}, {a}); }, throws_with<GraphError>("'a'", "twice"));
  EXPECT_THAT([&] { return prune({a}, {}); }, throws_with<GraphError>("one output"));
  EXPECT_THAT([&] { return prune({Graph().constant(1.0)}, {a}); },
              throws_with<GraphError>("two graphs"));
}

}  // namespace
}  // namespace stitch::test
