#include "graph/src/traversal.h"
#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

std::vector<double> counting(std::int64_t count) {
  std::vector<double> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<double>(i + 1);
  return values;
}

/// The number of elements in all static nodes that `values` need.
std::int64_t elements_behind(const Values& values, const Value& table) {
  const auto is_computed = [&](const detail::Node& node, std::size_t operand) {
    return node.inputs[operand] != &detail::node_of(table);
  };
  std::int64_t total = 0;
  for (const detail::Node* node : detail::ancestors(detail::nodes_of(values), is_computed)) {
    total += node->shape().element_count();
  }
  return total;
}

TEST(Jacobian, HasOneColumnPerParameterForEachEvent) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Value b = graph.variable("b", 3.0);
  const Value slopes = jacobian(a * a * x + b, {a, b, graph.variable("idle", 0.0)});
  EXPECT_EQ(slopes.shape(), Shape({kDynamic, 3}));
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(slopes, {{x, Array::copy({1.0, 5.0})}}), {4, 1, 0, 20, 1, 0}, 0);
  });
}

TEST(Jacobian, IsRightInEveryMode) {
  for (const auto& [rows, columns] :
       {std::pair{1, 30}, {3, 30}, {40, 30}, {5, 4}, {0, 20}, {3, 0}}) {
    for (const bool is_dynamic : {false, true}) {
      SCOPED_TRACE(testing::Message() << rows << " by " << columns << ", dynamic " << is_dynamic);
      Graph graph;
      const Value x = graph.placeholder("x", {is_dynamic ? kDynamic : columns});
      const Value slopes = jacobian(graph.constant(Array::copy(counting(rows))) * sum(x * x), x);
      std::vector<double> expected;
      for (const double i : counting(rows)) {
        for (const double j : counting(columns)) expected.push_back(2 * i * j);
      }
      on_each_engine(graph, [&](Session& session) {
        const Array result = session.evaluate(slopes, {{x, Array::copy(counting(columns))}});
        EXPECT_EQ(result.shape(), Shape({rows, columns}));
        expect_close(result, expected, 0);
      });
    }
  }
}

TEST(Jacobian, HasTheAxesOfOutputAndParameter) {
  Graph graph;
  const Value m = graph.variable("m", Array::zeros({2, 3}));
  const Value slopes = jacobian(sum(m, 1), m);
  EXPECT_EQ(slopes.shape(), Shape({2, 2, 3}));
  expect_close(Session(graph).evaluate(slopes), {1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1}, 0);
}

TEST(Gradient, StaysLinearInSizeThroughManyEntries) {
  constexpr int kCount = 2000;
  Graph graph;
  const Value x = graph.variable("x", Array::copy(counting(kCount)));
  Value cost = graph.constant(0.0);
  for (int i = 0; i < kCount; ++i) cost += 0.5 * square(at(x, i));
  const Value slopes = gradient(cost, x);
  EXPECT_LT(elements_behind({slopes}, x), 50 * kCount);
  expect_close(Session(graph).evaluate(slopes), counting(kCount), 0);
}

TEST(SparseGradient, ListsTheRowsThatWereRead) {
  Graph graph;
  const Value table = graph.variable("table", Array::copy(counting(2000), {1000, 2}));
  const Value picks = graph.constant(Array::copy<std::int64_t>({7, -1, 7, 0}, {2, 2}));
  const Value rows = gather(table, picks);
  const Value cost = 0.5 * sum(square(rows)) + 3 * sum(at(table, 5));
  const SparseGradient slopes = sparse_gradient(cost, table);
  EXPECT_LT(elements_behind({slopes.indices, slopes.rows}, table), 500);
  const Value dense = scatter_add(zeros_like(table), slopes.indices, slopes.rows);
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(slopes.indices), {7, 999, 7, 0, 5}, 0);
    expect_close(session.evaluate(slopes.rows), {15, 16, 1999, 2000, 15, 16, 1, 2, 3, 3}, 0);
    expect_close(session.evaluate(dense), to_doubles(session.evaluate(gradient(cost, table))), 0);
    expect_close(session.evaluate(slopes.rows, {{rows, Array::copy(counting(8), {2, 2, 2})}}),
                 {0, 0, 0, 0, 0, 0, 0, 0, 3, 3}, 0);
  });
}

TEST(SparseGradient, IsEmptyForAnUnusedTableAndRefusesADenseUse) {
  Graph graph;
  const Value table = graph.variable("table", Array::zeros({9, 2}));
  EXPECT_EQ(Session(graph).evaluate(sparse_gradient(graph.constant(1.0), table).rows).shape(),
            Shape({0, 2}));
  EXPECT_THAT([&] { return sparse_gradient(sum(table), table); },
              throws_with<GraphError>("'table'", "use gradient()"));
}

}  // namespace
}  // namespace stitch::test
