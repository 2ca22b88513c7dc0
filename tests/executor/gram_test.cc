#include "ops/src/linear_algebra/gram.h"

#include <cmath>

#include "ops/src/primitives.h"
#include "tests/support/engines.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

using detail::Columns;
using Parts = std::vector<Columns>;

Array scattered(const Shape& shape) {
  Array array = Array::uninitialized(shape);
  double phase = 0;
  for (double& element : array.mutable_values<double>()) element = std::sin(phase += 2.4);
  return array;
}

Value side_by_side(const Parts& parts) {
  std::vector<Value> matrices;
  for (const auto& [value, row_axis] : parts) {
    const bool is_vector = value.shape().rank() == 1;
    matrices.push_back(is_vector ? expand_dims(value, 1) : detail::move_axis(value, row_axis, 0));
  }
  return concatenate(matrices, 1);
}

Value by_matmul(const Value& weights, const Parts& left, const Parts& right = {}) {
  return matmul(transpose(side_by_side(left)) * weights,
                side_by_side(right.empty() ? left : right));
}

// `expected` runs on the reference engine.
void expect_same_products(const std::vector<Value>& actual, const std::vector<Value>& expected,
                          const std::vector<Feed>& feeds, double tolerance = 1e-12) {
  const Graph graph = actual[0].graph();
  const std::vector<Array> wanted =
      Session(graph, {.engine = Engine::kReference}).run(expected, feeds);
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> results = session.run(actual, feeds);
    for (std::size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE("fetch " + std::to_string(i));
      ASSERT_EQ(results[i].shape(), wanted[i].shape());
      EXPECT_EQ(results[i].dtype(), wanted[i].dtype());
      expect_close(results[i], to_doubles(wanted[i]), tolerance, 10);
    }
  });
}

Parts waves(const Value& x, int count) {
  Parts parts;
  for (int k = 0; k < count; ++k) parts.push_back({cos(x * (k + 2))});
  return parts;
}

TEST(Gram, SharesOnePassWithSumsAndOtherGrams) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value weights = select(x > 0.9, 0, x);
  Parts left = waves(x, 26);
  left.insert(left.end(), {{x}, {ones_like(x)}, left[3]});
  const Parts right = {{exp(x)}, left[0]};
  const Value total = sum(left[1].value * x);
  const std::vector<Value> fetches = {weighted_gram(weights, left), weighted_gram(x, left, right),
                                      weighted_gram(graph.constant(-2.0), right, left), total};
  for (const int rows : {0, 1, 7, 8, 511, 1025, 5003}) {
    SCOPED_TRACE(rows);
    expect_same_products(fetches,
                         {by_matmul(weights, left), by_matmul(x, left, right),
                          by_matmul(graph.constant(-2.0), right, left), total},
                         {{x, scattered({rows})}});
  }
  const std::string plan = Session(graph).compile(fetches, {x}).plan();
  // The part that stands twice is multiplied once, and there is one pass over the rows.
  EXPECT_THAT(plan, testing::ContainsRegex("Gram products [^\n]*28, 28[^\n]*1 reductions"));
  EXPECT_EQ(plan.find("loop over [?"), plan.rfind("loop over [?")) << plan;
}

TEST(Gram, TakesMatricesThatAreComputedOrStoredEitherWayRound) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value means = graph.placeholder("means", {kDynamic});
  const Value design = graph.placeholder("design", {kDynamic, 3});
  const Value wide = graph.placeholder("wide", {2, kDynamic});
  const Value z = expand_dims(x, 1) - means;
  const Value peaks = exp(-z * z);
  const Value density = sum(peaks, 1) + 1;
  const Value shares = peaks / expand_dims(density, 1);
  const Parts left = {{shares},  {x},           {shares * z},
                      {design},  {wide * x, 1}, {broadcast_to(means, extents(z))},
                      {wide, 1}, {design * 2}};
  const Parts right = {{peaks}, {density}};
  std::vector<Value> actual = {sum(shares, 0), sum(shares * z, 1), max(shares * z), shares + 1};
  std::vector<Value> expected = actual;
  actual.insert(actual.end(), {weighted_gram(1 / density, left), weighted_gram(x, left, right)});
  expected.insert(expected.end(), {by_matmul(1 / density, left), by_matmul(x, left, right)});
  for (const auto& [rows, width] : {std::pair(1, 1), {3, 30}, {4099, 5}}) {
    expect_same_products(actual, expected,
                         {{x, scattered({rows})},
                          {means, scattered({width})},
                          {design, scattered({rows, 3})},
                          {wide, scattered({2, rows})}});
  }
}

TEST(Gram, ReducesOneMatrixAlongEitherAxis) {
  Graph graph;
  const Value a = graph.placeholder("a", {600, 600});
  const Value y = exp(a);
  const Value one = graph.constant(1.0);
  const Parts columns = {{slice(y, 0, 2, 1), 0}};
  const Parts across = {{y, 1}};
  const Parts down = {{y, 0}};
  expect_same_products({weighted_gram(one, across, down), y}, {by_matmul(one, across, down), y},
                       {{a, scattered({600, 600})}});
  expect_same_products({weighted_gram(one, across, columns), weighted_gram(one, columns, down)},
                       {by_matmul(one, across, columns), by_matmul(one, columns, down)},
                       {{a, scattered({600, 600})}});
}

TEST(Gram, IsSymmetricAndHasTheSameBitsOnAnyNumberOfThreads) {
  // Tasks divide the rows of the first, and share the products of the second.
  for (const auto& [rows, width] : {std::pair(40'001, 20), {4200, 200}}) {
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    const Value part = cos(expand_dims(x, 1) * graph.constant(scattered({width})));
    const Value gram = weighted_gram(x, Parts{{part}});
    const std::vector<Feed> feeds = {{x, scattered({rows})}};
    const std::vector<Array> alone =
        Session(graph, {.threads = 1}).run({gram, transpose(gram)}, feeds);
    EXPECT_EQ(to_doubles(alone[0]), to_doubles(alone[1]));
    for (const int threads : {2, 5}) {
      const ThreadAllowance allowance(threads);
      EXPECT_EQ(to_doubles(Session(graph, {.threads = threads}).evaluate(gram, feeds)),
                to_doubles(alone[0]));
    }
    expect_same_products({gram}, {by_matmul(x, {{part}})}, feeds, 1e-11);
  }
}

TEST(Gram, HoldsNoMatrixOfAllRowsAndAddsThemAccurately) {
  constexpr std::int64_t kRows = 3'000'000;
  Graph graph;
  const Value count = graph.placeholder("count", {}, DType::kInt64);
  const Value ones = cast(arange(graph, count) >= 0, DType::kFloat64);
  const Value scales = graph.constant(Array::copy({1.0, 2.0}));
  const Value tall = cast(expand_dims(arange(graph, count), 1) >= 0, DType::kFloat64) * scales;
  Session session(graph);
  const Array gram =
      session.evaluate(weighted_gram(ones * 0.1, Parts{{tall}}), {{count, Array::scalar(kRows)}});
  expect_close(gram, {3e5, 6e5, 6e5, 12e5}, 1e-14);
  EXPECT_LT(session.statistics().peak_bytes, 9 * kRows);
}

TEST(Gram, KeepsSymbolicZerosBesideNaN) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value zero = detail::zero_like(x);
  const Parts parts = {{zero}, {x}, {detail::zero_like(stack({x, x})), 1}};
  const std::vector<Feed> feeds = {{x, Array::copy<double>({1, NAN})}};
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(weighted_gram(x, parts, Parts{{x}, {zero}}), feeds),
                 {0, 0, NAN, 0, 0, 0, 0, 0}, 0);
    expect_close(session.evaluate(weighted_gram(zero, parts), feeds), std::vector<double>(16), 0);
    expect_close(session.evaluate(weighted_gram(x, Parts{{zero}, {x}}), {{x, Array::copy({2.0})}}),
                 {0, 0, 0, 8}, 0);
  });
}

TEST(Gram, NamesRowsThatDisagreeAndIndicesOutOfRange) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value single = graph.placeholder("single", {1});
  const Value matrix = graph.placeholder("matrix", {kDynamic, 2});
  const Value indices = graph.placeholder("indices", {kDynamic}, DType::kInt64);
  EXPECT_THAT([&] { weighted_gram(single, Parts{{matrix, 1}}); },
              throws_with<ShapeError>("as many rows"));
  std::vector<std::int64_t> positions(9000);
  positions[8765] = 9000;
  const std::vector<Feed> feeds = {{x, scattered({9000})},
                                   {single, scattered({1})},
                                   {matrix, scattered({4, 2})},
                                   {indices, Array::view(positions)}};
  on_each_engine(graph, [&](Session& session) {
    EXPECT_THAT([&] { session.evaluate(weighted_gram(x, Parts{{matrix}}), feeds); },
                throws_with<ShapeError>("as many rows"));
    EXPECT_THROW(session.run({weighted_gram(x, Parts{{exp(single)}}), exp(single)}, feeds),
                 ShapeError);
    EXPECT_THAT([&] { session.evaluate(weighted_gram(x, Parts{{gather(x, indices)}}), feeds); },
                throws_with<RunError>("index 9000 is outside"));
  });
}

}  // namespace
}  // namespace stitch::test
