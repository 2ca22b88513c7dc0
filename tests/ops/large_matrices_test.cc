// Sizes that take several blocks and threads, and that fill no tile evenly.

#include <cstring>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

class LargeMatrices : public testing::TestWithParam<std::tuple<int, DType>> {
 protected:
  Value normal(const Extents& shape) {
    return random_normal(graph.constant(Array::scalar(++seed)), shape, dtype);
  }
  // Its eigenvalues are between 1 and about 5.
  Value positive_matrix() {
    const Value root = normal({n, n});
    return matmul(root, transpose(root)) / n + eye(graph, n, dtype);
  }
  Value lower(const Value& a) {
    return select(expand_dims(arange(graph, n), 1) >= arange(graph, n), a, 0);
  }
  // The product with a vector, by ops that BLAS has no part in.
  static Value applied(const Value& a, const Value& x) { return sum(a * x, -1); }

  // Expects that each pair agrees, and that the first of each has the same bits on any threads.
  void expect_pairs(const std::vector<Value>& pairs) {
    const std::vector<Array> alone = Session(graph, {.threads = 1}).run(pairs);
    const std::vector<Array> shared = Session(graph, {.threads = 4}).run(pairs);
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      SCOPED_TRACE("pair " + std::to_string(i / 2));
      EXPECT_EQ(std::memcmp(alone[i].data(), shared[i].data(), alone[i].byte_count()), 0);
      const std::vector<double> expected = to_doubles(alone[i + 1]);
      ASSERT_TRUE(std::isfinite(expected[0]));
      expect_close(alone[i], expected, dtype == DType::kFloat64 ? 1e-11 : 2e-3, 1);
    }
  }

  Graph graph;
  int n = std::get<0>(GetParam());
  DType dtype = std::get<1>(GetParam());
  std::int64_t seed = 0;
};

TEST_P(LargeMatrices, AreMultiplied) {
  const Value a = normal({n, n + 3});
  const Value b = normal({n + 3, n - 2});
  const Value x = normal({n - 2});
  const Value y = normal({n});
  expect_pairs({applied(matmul(a, b), x) / n, applied(a, applied(b, x)) / n,
                applied(matmul(transpose(b), transpose(a)), y) / n,
                applied(transpose(b), applied(transpose(a), y)) / n,
                applied(matmul(a, transpose(a)), y) / n, applied(a, applied(transpose(a), y)) / n,
                applied(matmul(transpose(b), b), x) / n, applied(transpose(b), applied(b, x)) / n});
}

TEST_P(LargeMatrices, AreMultipliedWithFewColumns) {
  std::vector<Value> pairs;
  for (const auto& [depth, columns] : {std::pair{1, 3},
                                       {2, 2},
                                       {3, 1},
                                       {3, 4},
                                       {4, 2},
                                       {5, 9},
                                       {20, 20},
                                       {10, 1},
                                       {50, 1},
                                       {1, 70}}) {
    const Value a = normal({3 * n, depth});
    const Value b = normal({depth, columns});
    const Value c = normal({3 * n, columns});
    pairs.insert(pairs.end(), {matmul(a, b), sum(expand_dims(a, 2) * b, 1), matmul(c, transpose(b)),
                               sum(expand_dims(c, 1) * b, 2), matmul(transpose(a), c) / n,
                               sum(expand_dims(a, 2) * expand_dims(c, 1), 0) / n});
  }
  expect_pairs(pairs);
}

TEST_P(LargeMatrices, AreFactoredAndSolved) {
  const Value a = positive_matrix();
  const Value factor = cholesky(lower(a));
  const Value x = normal({n});
  std::vector<Value> pairs = {applied(factor, applied(transpose(factor), x)), applied(a, x),
                              logdet(a), 2 * sum(log(diagonal(factor)))};
  // Shifted rows need pivoting.
  const Value shifted = concatenate({slice(a, 7, kEnd), slice(a, 0, 7)});
  for (const int columns : {1, 5, 131}) {
    const Value b = normal({n, columns});
    pairs.insert(
        pairs.end(),
        {matmul(shifted, solve(shifted, b)), b,
         matmul(transpose(shifted), vjp({solve(shifted, b)}, {b}, {b})[0]), b,
         matmul(factor, triangular_solve(factor, b)), b,
         matmul(transpose(factor), triangular_solve(transpose(factor), b, Triangle::kUpper)), b});
  }
  expect_pairs(pairs);
  const Value indefinite = a - 6 * cast(arange(graph, n) == n - 2, dtype) * eye(graph, n, dtype);
  EXPECT_EQ(Session(graph).evaluate(all(isnan(cholesky(indefinite)))).item(), 1);
}

// L L' is the matrix again, so its derivatives of any order are known.
TEST_P(LargeMatrices, HaveCholeskyDerivatives) {
  const Value a = positive_matrix();
  const Value factor = cholesky(a);
  const Value weights = lower(normal({n, n}));
  const Value change = lower(normal({n, n}));
  const auto along = [&](const Value& y) { return jvp({y}, {a}, {change})[0]; };
  const Value again = lower(matmul(factor, transpose(factor)));
  const Value slope = gradient(sum(weights * square(again)) / 2, a);
  expect_pairs({along(again), change, slope, weights * a, along(slope) / n, weights * change / n,
                gradient(sum(slope * change), a) / n, weights * change / n,
                gradient(sum(along(again) * again), a) / n, change / n});
}

INSTANTIATE_TEST_SUITE_P(Of, LargeMatrices,
                         testing::Values(std::tuple(33, DType::kFloat64),
                                         std::tuple(141, DType::kFloat64),
                                         std::tuple(141, DType::kFloat32),
                                         std::tuple(781, DType::kFloat64)));

TEST(CholeskyDerivative, LeavesOutTheDeadMatricesOfABatch) {
  constexpr int kSize = 40;
  Graph graph;
  const Value scales = graph.variable("scales", Array::copy({4.0, -1.0}));
  const Value factors = cholesky(reshape(scales, {2, 1, 1}) * eye(graph, kSize));
  const Value cost = sum(select(scales > 0, sum(factors, {1, 2}), 0)) / kSize;
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(gradient(cost, scales)), {0.25, 0}, 1e-14);
    expect_close(session.evaluate(hessian(cost, scales)), {-1. / 32, 0, 0, 0}, 1e-14);
  });
}

}  // namespace
}  // namespace stitch::test
