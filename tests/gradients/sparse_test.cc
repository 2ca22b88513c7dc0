#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Predicate = std::function<bool(std::int64_t, std::int64_t)>;

Variable vector_of(Graph& graph, std::int64_t size) {
  std::vector<double> values(size);
  for (std::int64_t i = 0; i < size; ++i) values[i] = 1 + 0.5 * std::sin(static_cast<double>(i));
  return graph.variable("x", Array::copy(values));
}

// The pattern is exactly `has_entry`, and the matrix has the product with a vector that forward
// mode over the gradient gives.
void expect_hessian(const Value& cost, const Variable& x, const Predicate& has_entry) {
  const SparseValue h = sparse_hessian(cost, {x});
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  for (std::int64_t i = 0; i < x.shape()[0]; ++i) {
    for (std::int64_t j = 0; j < x.shape()[0]; ++j) {
      if (!has_entry(i, j)) continue;
      rows.push_back(i);
      columns.push_back(j);
    }
  }
  ASSERT_EQ(h.rows, rows);
  ASSERT_EQ(h.columns, columns);
  const Value v = stop_gradient(cos(3 * x));
  const Array expected = Session(x.graph(), {.engine = Engine::kReference})
                             .evaluate(hessian_vector_product(cost, {x}, {v})[0]);
  const Value sparse = matmul(h, v);
  const Value dense = matmul(hessian(cost, x), v);
  on_each_engine(x.graph(), [&](Session& session) {
    expect_close(session.evaluate(sparse), to_doubles(expected), 1e-10);
    expect_close(session.evaluate(dense), to_doubles(expected), 1e-10);
  });
}

Predicate band(std::int64_t width) {
  return [=](std::int64_t i, std::int64_t j) { return std::abs(i - j) <= width; };
}

Predicate blocks(std::int64_t size) {
  return [=](std::int64_t i, std::int64_t j) { return i / size == j / size; };
}

TEST(SparseHessian, IsBandedForAStencilAndForAConvolution) {
  Graph graph;
  const Variable x = vector_of(graph, 60);
  expect_hessian(sum(square(slice(x, 1, kEnd) - square(slice(x, 0, -1)))), x, band(1));
  const Value filter = graph.constant(Array::copy({0.2, -0.5, 0.4}, {3, 1, 1}));
  expect_hessian(sum(exp(conv(reshape(x, {1, 60, 1}), filter, {.padding = Padding::kSame}))), x,
                 band(2));
}

TEST(SparseHessian, HasABlockForEachProblemOfAnOpaqueOp) {
  Graph graph;
  const Variable x = vector_of(graph, 80);
  const Value factors = reshape(x, {20, 2, 2});
  const Value matrices = matmul(factors, transpose(factors, {0, 2, 1})) +
                         graph.constant(Array::copy({1.0, 0.0, 0.0, 1.0}, {2, 2}));
  expect_hessian(sum(square(logdet(matrices))), x, blocks(4));
  expect_hessian(sum(sin(cholesky(matrices))), x, blocks(4));
  expect_hessian(sum(sin(cumsum(reshape(x, {16, 5}), 1))), x, blocks(5));
}

TEST(SparseHessian, IsDiagonalThroughRulesAndLoopsThatKeepElementsApart) {
  Graph graph;
  const Variable x = vector_of(graph, 40);
  const Value root = custom_jvp(
      sqrt(x), {x}, [](const Value& y, const Values& tangents) { return tangents[0] / (2 * y); });
  expect_hessian(sum(sin(root)), x, band(0));
  const auto step = [&](const Values& state, const Values&) {
    return Scanned{{sin(state[0] * x)}, {}};
  };
  expect_hessian(sum(scan({x}, Values{}, step, {.length = 3}).state[0]), x, band(0));
}

TEST(SparseHessian, HasThePatternOfWhatIsCached) {
  Graph graph;
  const Variable x = vector_of(graph, 24);
  expect_hessian(sum(square(cached(sin(slice(x, 1, kEnd) * slice(x, 0, -1))))), x, band(1));
}

TEST(SparseHessian, IsFullThroughALoopOverTheElements) {
  Graph graph;
  const Variable x = vector_of(graph, 20);
  const auto step = [&](const Values& state, const Values& entries) {
    return Scanned{{sin(state[0] + entries[0])}, {}};
  };
  expect_hessian(scan({graph.constant(0.0)}, {x}, step).state[0], x, band(20));
}

TEST(SparseHessian, KeepsTheNanOfAnUnusedSumOut) {
  Graph graph;
  const Variable x = vector_of(graph, 120);
  const Value signs = graph.constant(Array::copy({1.0, -1.0, 1.0}, {3, 1}));
  const Value sums = sum(sqrt(signs * reshape(x, {3, 40})), 1);
  const Value cost = sum(select(flatten(signs) > 0, square(sums), 0));
  expect_hessian(cost, x, blocks(40));
}

TEST(SparseHessian, RefusesAFeedOfTheConstantThatGaveItsPattern) {
  Graph graph;
  const Variable x = graph.variable("x", Array::zeros({20}));
  const Value indices = graph.constant(Array::copy<std::int64_t>({3, 3}));
  const Value cost = sum(exp(gather(x, indices)));
  const SparseValue h = sparse_hessian(cost, {x});
  const Array others = Array::copy<std::int64_t>({0, 19});
  Session session(graph);
  expect_close(session.evaluate(h.values), {2}, 0);
  EXPECT_THAT([&] { return session.evaluate(h.values, {{indices, others}}); },
              throws_with<RunError>("sparse_hessian", "placeholder"));
  // A dense result has no pattern to keep.
  std::vector<double> expected(20);
  expected.front() = expected.back() = 1;
  expect_close(session.evaluate(hessian_diagonal(cost, x), {{indices, others}}), expected, 0);
}

TEST(HessianDiagonal, HoldsNothingLikeTheFullMatrixThatItComesFrom) {
  constexpr std::int64_t kSize = 50'000;
  Graph graph;
  const Variable x = graph.variable("x", Array::zeros({kSize}));
  Session session(graph);
  const Array diagonal = session.evaluate(hessian_diagonal(log(sum(exp(x))), x));
  expect_close(diagonal, std::vector<double>(kSize, (1 - 1.0 / kSize) / kSize), 1e-12);
  EXPECT_LT(session.statistics().peak_bytes, std::size_t{20} * kSize * sizeof(double));
}

}  // namespace
}  // namespace stitch::test
