#include <cmath>

#include "graph/src/node.h"
#include "tests/support/engines.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using testing::ElementsAre;

class StoredGraph : public testing::Test {
 protected:
  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.stitch";
  Graph graph;
};

TEST_F(StoredGraph, KeepsResultsNamesAndDerivatives) {
  const Variable x = graph.variable("x", 1.0);
  Value z;
  {
    const Scope scope(graph, "inner");
    const Value y = (x * x).named("y");
    z = y * y * y + x;
  }
  Session session(graph);
  session.set(x, 2.0);
  save_graph(path, session, {{"z", z}, {"slope", gradient(z, x)}});

  const LoadedGraph loaded = load_graph(path);
  ASSERT_EQ(loaded.outputs.size(), 2);
  EXPECT_EQ(loaded.outputs[1].name, "slope");
  EXPECT_TRUE(loaded.outputs[1].value.is(loaded.graph.find("slope")));
  EXPECT_EQ(*detail::node_of(loaded.outputs[0].value).scope, "inner/");
  expect_taylor(loaded.graph.find("z"), loaded.graph.find("x"), {}, {66, 193, 480});
  on_each_engine(loaded.graph, [](Session& other) {
    EXPECT_EQ(other.evaluate("slope").item(), 193);
    EXPECT_EQ(other.evaluate("slope", {{"inner/y", 5.0}}).item(), 1);
    EXPECT_EQ(other.evaluate("slope", {reuse("inner/y", 4.0)}).item(), 193);
  });

  save_graph(path, graph, {{"z", z}});
  EXPECT_EQ(Session(load_graph(path).graph).evaluate("z").item(), 2);
}

TEST_F(StoredGraph, KeepsEveryBitOfEveryKindOfArray) {
  const std::vector<Array> arrays = {
      Array::copy({-0.0, std::nan("7"), 5e-324, 0.1}, {2, 2}),
      Array(-0.0),
      Array(0.0),
      Array::copy({0.1F}),
      Array::scalar(std::numeric_limits<std::int64_t>::min()),
      Array::copy({true, false, true}),
      Array::zeros({3, 0}),
  };
  for (const Array& array : arrays) graph.variable("a \xff name", array);
  save_graph(path, graph);
  const Session session(load_graph(path).graph);
  const std::vector<Variable> variables = session.graph().variables();
  ASSERT_EQ(variables.size(), arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    EXPECT_EQ(Key(session.get(variables[i])), Key(arrays[i])) << i;
    EXPECT_EQ(variables[i].name(), "a \xff name");
  }
}

TEST_F(StoredGraph, KeepsWhichDynamicSizesAreShared) {
  const Value x = graph.placeholder("x", {kDynamic});
  const Value tail = slice(x, 1, kEnd).named("tail");
  graph.placeholder("like_x", x.shape());
  graph.placeholder("like_tail", tail.shape());
  graph.placeholder("other", {kDynamic});
  save_graph(path, graph);

  const LoadedGraph loaded = load_graph(path);
  const auto share = [&](std::string_view a, std::string_view b) {
    return detail::identical(loaded.graph.find(a).shape(), loaded.graph.find(b).shape());
  };
  EXPECT_TRUE(share("x", "like_x"));
  EXPECT_TRUE(share("tail", "like_tail"));
  EXPECT_FALSE(share("x", "other"));
  EXPECT_FALSE(share("x", "tail"));
  ASSERT_EQ(loaded.inputs.size(), 4);
  EXPECT_EQ(loaded.inputs[3].name, "other");
}

TEST_F(StoredGraph, KeepsLoopsAndBranches) {
  using Results = std::vector<Value>;
  const Value factors = graph.placeholder("factors", {kDynamic});
  const Variable x = graph.variable("x", 2.0);
  const auto step = [&](const Results& state, const Results& entries) -> Scanned {
    const auto scale = [&] { return (state[0] * entries[0] * x).named("product"); };
    return {{cond(entries[0] > 0, scale, [&] { return state[0]; })}, {}};
  };
  const Value y = scan({ones_like(x)}, {factors}, step).state[0];
  save_graph(path, graph, {{"y", y}, {"curvature", hessian(y, x)}});

  const LoadedGraph loaded = load_graph(path);
  const std::vector<Feed> feeds = {{"factors", Array::copy({1.0, -7.0, 2.0, 3.0})}};
  expect_taylor(loaded.graph.find("y"), loaded.graph.find("x"), feeds, {48, 72, 72});
  EXPECT_EQ(Session(loaded.graph).evaluate("curvature", feeds).item(), 72);
  EXPECT_THAT(to_dot({loaded.graph.find("y")}), testing::HasSubstr("cond: body 1"));
}

TEST_F(StoredGraph, GivesTheSameFileAfterLoading) {
  const Value x = graph.placeholder("x", {kDynamic, 2});
  const Value w = graph.variable("w", Array::copy({1.0, 2.0}));
  save_graph(path, graph, {{"h", hessian(log(cached(sum(exp(x * w)))), w).named("h")}});
  const std::string first = read_file(path);
  const LoadedGraph loaded = load_graph(path);
  save_graph(path, loaded.graph, loaded.outputs);
  EXPECT_TRUE(read_file(path) == first);
}

TEST_F(StoredGraph, AsksForKeyCallbacksByName) {
  const Variable x = graph.variable("x", 2.0);
  const auto key = [] { return 0; };
  const Value square = cached(x * x, key, {.name = "square", .tags = {"powers"}});
  const Value y = square + cached(x + 0, key, {.name = "plain"}) + cached(0 * x);
  save_graph(path, graph, {{"y", y}, {"slope", gradient(y, x)}});
  EXPECT_THAT([&] { return load_graph(path); }, throws_with<GraphError>("'square'", "'plain'"));
  EXPECT_THAT(inspect_graph(path).key_callbacks, ElementsAre("plain", "square"));

  int version = 0;
  Session session(
      load_graph(path, {.keys = {{"square", [&] { return version; }}, {"plain", key}}}).graph);
  EXPECT_EQ(session.evaluate("y").item(), 6);
  EXPECT_EQ(session.evaluate("slope", {{"x", 3.0}}).item(), 5);
  ++version;
  EXPECT_EQ(session.evaluate("y", {{"x", 3.0}}).item(), 11);
  session.invalidate("powers");
  EXPECT_EQ(session.evaluate("y", {{"x", 4.0}}).item(), 18);

  EXPECT_THAT([&] { save_graph(path, graph, {{"y", cached(x, key)}}); },
              throws_with<GraphError>("no name"));
}

TEST_F(StoredGraph, AsksForUsersOpsByName) {
  const UserOpDefinition doubling = {
      .name = "twice",
      .compute = [](const std::vector<Array>& x) { return std::vector{Array(2 * x[0].item())}; },
      .jvp = [](const auto&, const auto&, const auto& seeds) { return std::vector{2 * seeds[0]}; },
  };
  const UserOp twice(doubling);
  const Variable x = graph.variable("x", 3.0);
  const Value y = twice({twice({x})[0] * x})[0];
  save_graph(path, graph, {{"y", y}});
  EXPECT_THAT([&] { return load_graph(path); }, throws_with<GraphError>("op 'twice'"));
  EXPECT_THAT(inspect_graph(path).user_ops, ElementsAre("twice"));

  const Graph loaded = load_graph(path, {.ops = {UserOp(doubling)}}).graph;
  expect_taylor(loaded.find("y"), loaded.find("x"), {}, {36, 24, 8});
  EXPECT_THAT([&] { save_graph(path, graph, {{"y", UserOp(doubling)({y})[0]}}); },
              throws_with<GraphError>("two UserOps named 'twice'"));
}

TEST_F(StoredGraph, KeepsCustomDerivatives) {
  const Variable x = graph.variable("x", 3.0);
  const auto rule = [](const Value& result, const std::vector<Value>& tangents) {
    return 2 * result * tangents[0];
  };
  save_graph(path, graph, {{"y", custom_jvp(x + 1, {x}, rule)}});
  const Graph loaded = load_graph(path).graph;
  expect_taylor(loaded.find("y"), loaded.find("x"), {}, {4, 8, 16});
}

TEST_F(StoredGraph, RefusesOutputsThatCouldNotBeFound) {
  const Value x = graph.placeholder("x", {});
  const auto saving = [&](const std::vector<NamedValue>& outputs) {
    return [this, outputs] { save_graph(path, graph, outputs); };
  };
  EXPECT_THAT(saving({{"x", -x}}), throws_with<GraphError>("name of another"));
  EXPECT_THAT(saving({{"y", -x}, {"y", x + 1}}), throws_with<GraphError>("name of another"));
  EXPECT_THAT(saving({{"", x}}), throws_with<GraphError>("needs a name"));
  EXPECT_THAT(saving({{"y", Graph().constant(1.0)}}), throws_with<GraphError>("another graph"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(StoredGraph, IsSummarisedWithoutLoading) {
  const Value x = graph.placeholder("x", {kDynamic, 3}, DType::kFloat32);
  graph.variable("count", Array::scalar(std::int64_t{4}));
  save_graph(path, graph, {{"twice", exp(exp(x))}});
  EXPECT_TRUE(is_graph_file(path));
  const GraphFileSummary summary = inspect_graph(path);
  EXPECT_EQ(summary.format_version, 1);
  EXPECT_EQ(summary.op_counts.at("exp"), 2);
  EXPECT_EQ(summary.inputs.at(0).name, "x");
  EXPECT_EQ(summary.variables.at(0).dtype, DType::kInt64);
  EXPECT_EQ(summary.outputs.at(0).name, "twice");
  EXPECT_EQ(summary.outputs.at(0).shape, Shape({kDynamic, 3}));
}

TEST_F(StoredGraph, RestoresAllVariablesOrNone) {
  const Variable a = graph.variable("a", 1.0);
  const Variable b = graph.variable("b", Array::zeros({2}));
  Session session(graph);
  session.set(a, 5.0);
  session.set(b, Array::copy({6.0, 7.0}));
  save_variables(path, session);

  Session fresh(graph);
  restore_variables(path, fresh);
  expect_close(fresh.evaluate(a + b), {11, 12}, 0);

  const auto restoring_with = [&](std::string name, Shape shape) {
    return [this, name = std::move(name), shape] {
      Graph other;
      const Variable first = other.variable("a", 1.0);
      other.variable(name, Array::zeros(shape));
      Session target(other);
      try {
        restore_variables(path, target);
      } catch (const Error&) {
        EXPECT_EQ(target.get(first).item(), 1);
        throw;
      }
    };
  };
  EXPECT_THAT(restoring_with("c", {2}), throws_with<FileError>("no value for 'c'"));
  EXPECT_THAT(restoring_with("b", {3}), throws_with<ShapeError>("'b'", "model.stitch"));
}

TEST_F(StoredGraph, MayBeAMillionNodesDeep) {
  Value chain = graph.placeholder("x", {});
  for (int i = 0; i < 1'000'001; ++i) chain = -chain;
  save_graph(path, graph, {{"end", chain}});
  Session session(load_graph(path).graph, {.engine = Engine::kReference});
  EXPECT_EQ(session.evaluate("end", {{"x", 3.0}}).item(), -3);
}

}  // namespace
}  // namespace stitch::test
