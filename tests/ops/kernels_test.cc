#include <tbb/global_control.h>

#include <cmath>
#include <limits>

#include "executor/src/plan/rewriter.h"
#include "ops/src/linear_algebra/matmul.h"
#include "tests/support/derivatives.h"

// Sizes at which kernels call BLAS, cut their work into tiles and use threads; and edge cases.

namespace stitch::test {
namespace {

class Kernels : public testing::Test {
 protected:
  Value noise(const Extents& shape, DType dtype = DType::kFloat64) {
    const Value key = graph.constant(Array::scalar(draws++));
    return graph.variable("noise",
                          Session(graph).evaluate(random_uniform(key, shape, dtype) - 0.5));
  }

  Array with_same_bits_on_any_threads(const Value& output) {
    const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 8);
    Array alone = Session(graph, {.threads = 1}).evaluate(output);
    for (const int threads : {2, 3, 8}) {
      const Array shared = Session(graph, {.threads = threads}).evaluate(output);
      EXPECT_EQ(std::memcmp(alone.data(), shared.data(), alone.byte_count()), 0)
          << threads << " threads";
    }
    return alone;
  }

  void expect_equal(const Value& actual, const Value& expected, double tolerance) {
    expect_close(with_same_bits_on_any_threads(actual),
                 to_doubles(Session(graph).evaluate(expected)), tolerance, 1);
  }

  void expect_gives(const Value& output, const std::vector<double>& expected) {
    on_each_engine(
        graph, [&](Session& session) { expect_close(session.evaluate(output), expected, 1e-15); });
  }

  Value matrix(std::initializer_list<double> elements) {
    return graph.variable("matrix", Array::copy(elements, {2, 2}));
  }

  Graph graph;
  std::int64_t draws = 0;
};

// Without matmul, and without an array of all the products.
Value times_vector(const Value& a, const Value& vector) {
  return sum(a * expand_dims(vector, -2), -1);
}

TEST_F(Kernels, TiledProductsAreRightInEveryLayout) {
  using Size = std::array<int, 3>;
  for (const auto [rows, depth, columns] :
       {Size{301, 70, 290}, {9, 20'001, 7}, {700, 501, 1}, {1, 501, 700}, {1, 150'001, 1}}) {
    for (const int layout : {0, 1, 2, 3}) {
      SCOPED_TRACE(testing::PrintToString(std::array{rows, depth, columns, layout}));
      const bool flips_a = (layout & 1) != 0;
      const bool flips_b = (layout & 2) != 0;
      const Value a = flips_a ? noise({depth, rows}) : noise({rows, depth});
      const Value b = flips_b ? noise({columns, depth}) : noise({depth, columns});
      const Value probe = noise({columns});
      expect_equal(
          times_vector(detail::matrix_product(a, b, flips_a, flips_b), probe),
          times_vector(flips_a ? transpose(a) : a, times_vector(flips_b ? transpose(b) : b, probe)),
          1e-11);
    }
  }
}

// The sizes end inside tiles, panels and blocks. Small whole numbers make every sum exact.
TEST_F(Kernels, Float32ProductsAreExactAtEveryEdge) {
  using Size = std::array<int, 3>;
  for (const auto [rows, depth, columns] :
       {Size{7, 5, 17}, {6, 16, 64}, {13, 131, 47}, {2, 257, 129}, {523, 19, 3}, {33, 300, 90}}) {
    for (const int layout : {0, 1, 2, 3}) {
      SCOPED_TRACE(testing::PrintToString(std::array{rows, depth, columns, layout}));
      const bool flips_a = (layout & 1) != 0;
      const bool flips_b = (layout & 2) != 0;
      const Value a = round(20 * (flips_a ? noise({depth, rows}) : noise({rows, depth})));
      const Value b = round(20 * (flips_b ? noise({columns, depth}) : noise({depth, columns})));
      const std::vector<Array> products =
          Session(graph, {.engine = Engine::kReference})
              .run({detail::matrix_product(cast(a, DType::kFloat32), cast(b, DType::kFloat32),
                                           flips_a, flips_b),
                    detail::matrix_product(a, b, flips_a, flips_b)});
      expect_close(products[0], to_doubles(products[1]), 0);
    }
  }
}

TEST_F(Kernels, BatchesOfProductsAreRightInBothTypes) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    for (const auto& [left, right] : std::vector<std::pair<Extents, Extents>>{
             {{40, 30}, {5, 30, 1}}, {{5, 40, 30}, {1, 30, 9}}, {{3, 1, 12, 30}, {4, 30, 9}}}) {
      const Value a = noise(left, dtype);
      const Value b = noise(right, dtype);
      expect_equal(matmul(a, b), sum(expand_dims(a, -1) * expand_dims(b, -3), -2),
                   dtype == DType::kFloat64 ? 1e-14 : 1e-5);
    }
  }
}

TEST_F(Kernels, ATransposedFactorIsReadInPlace) {
  const detail::Rewriter rewriter(graph, detail::Destination::kCpu);
  const Value a = graph.placeholder("a", {5, 3});
  const Value product = matmul(transpose(a), a);
  EXPECT_TRUE(detail::input_of(product, 0).is(a));
  EXPECT_THAT(detail::node_of(product).attributes->ints, testing::ElementsAre(1, 0));
}

TEST_F(Kernels, LargeFactorisationsReproduceTheirMatrices) {
  const Value a = noise({2, 150, 150});
  const Value b = noise({150, 300});
  const Value definite = matmul(a, transpose(a, {0, 2, 1})) + eye(graph, 150);
  const Value factor = cholesky(definite);
  expect_equal(matmul(factor, transpose(factor, {0, 2, 1})), definite, 1e-13);
  expect_equal(logdet(definite), 2 * sum(log(diagonal(factor)), -1), 1e-13);
  expect_equal(matmul(a, solve(a, b)), stack({b, b}), 1e-10);
  expect_equal(matmul(factor, triangular_solve(factor, b)), stack({b, b}), 1e-13);
}

TEST_F(Kernels, UnfitMatricesGiveNan) {
  const Value ones = graph.constant(Array::copy({1.0, 1.0}));
  for (const Value& singular : {matrix({1, 2, 2, 4}), matrix({1, 0, 0, NAN})}) {
    expect_gives(solve(singular, ones), {NAN, NAN});
    expect_gives(logdet(singular), {NAN});
    expect_gives(cholesky(singular), {NAN, NAN, NAN, NAN});
  }
  expect_gives(triangular_solve(matrix({1, 0, 2, 0}), ones), {NAN, NAN});
  expect_gives(logdet(matrix({0, 1, 1, 0})), {NAN});
  expect_gives(logdet(matrix({-2, 0, 0, -3})), {std::log(6.0)});
  expect_gives(logdet(stack({matrix({1, 0, 0, -1}), matrix({1, 0, 0, 1})})), {NAN, 0});
}

TEST_F(Kernels, RunningSumsAreCompensated) {
  const Value tenths = broadcast_to(graph.variable("tenth", 0.1), {1'000'000});
  EXPECT_EQ(Session(graph).evaluate(at(cumsum(tenths), -1)).item(), 100'000);
  const Value table = noise({3, 400, 150});
  expect_equal(at(cumsum(table, 1), 299, 1), sum(slice(table, 0, 300, 1), 1), 1e-14);
}

TEST_F(Kernels, SearchesCountTheEntriesBelow) {
  const Value table = cumsum(noise({37}) + 0.5);
  const Value x = 45 * noise({20'000});
  expect_equal(searchsorted(table, x), sum(cast(table < expand_dims(x, 1), DType::kInt64), 1), 0);
}

TEST_F(Kernels, ThirdDerivativesOfAProductAreRightAtZeros) {
  const Value x = graph.placeholder("x", {kDynamic});
  const Value slope = gradient(prod(x), x);
  expect_right_derivatives(slope, {{x, Array::copy({0.0, 0.0, 1.5, 0.0})}});
}

TEST_F(Kernels, IntegerDivisionNeverTraps) {
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  const Value a = graph.variable("a", Array::copy<std::int64_t>({5, kLowest}));
  const Value b = graph.variable("b", Array::copy<std::int64_t>({0, -1}));
  expect_gives(floor_divide(a, b), {0, -0x1p63});
  expect_gives(remainder(a, b), {0, 0});
}

TEST_F(Kernels, ComplexRootsTakeTheSideOfTheCutFromTheSignOfZero) {
  const Complex root = sqrt(Complex{graph.variable("x", Array::copy({-4.0, -4.0, 0.0})),
                                    graph.variable("y", Array::copy({0.0, -0.0, 0.0}))});
  expect_gives(root.real, {0, 0, 0});
  expect_gives(root.imag, {2, -2, 0});
}

TEST_F(Kernels, RandomNumbersHaveTheirMomentsAndKeysAreIndependent) {
  const Value key = graph.variable("key", Array::scalar<std::int64_t>(7));
  const Value first = random_normal(random_key(key, 0), {100'000});
  const Value second = random_normal(random_key(key, 1), {100'000});
  const Value unit = cast(random_uniform(key, {100'000}, DType::kFloat32), DType::kFloat64);
  const Value moments = stack(
      {mean(first), mean(square(first)), mean(first * second), mean(unit), mean(square(unit))});
  // Four standard errors of the widest, the variance.
  expect_close(with_same_bits_on_any_threads(moments), {0, 1, 0, 0.5, 1.0 / 3}, 0.018, 1);
}

}  // namespace
}  // namespace stitch::test
