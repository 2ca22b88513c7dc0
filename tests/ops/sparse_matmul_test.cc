#include "tests/ops/sparse_parts.h"
#include "tests/support/derivatives.h"

namespace stitch::test {
namespace {

SparseValue sparse_value_of(const Part& part, const Shape& shape, const Value& values) {
  SparseValue matrix{.shape = shape, .values = values};
  for (const std::int64_t key : part.keys) {
    matrix.rows.push_back(row_of(key));
    matrix.columns.push_back(column_of(key));
  }
  return matrix;
}

// The product and its transpose, against sums over the entries.
void expect_right_products(const Part& part, std::int64_t rows, std::int64_t columns, DType dtype) {
  PartMaker maker(3);
  const std::vector<double> x = maker.with_values(KeyList(columns)).values;
  const std::vector<double> y = maker.with_values(KeyList(rows)).values;
  std::vector<double> forward(rows);
  std::vector<double> backward(columns);
  for (std::size_t k = 0; k < part.keys.size(); ++k) {
    if (part.keys[k] < 0) continue;
    forward[row_of(part.keys[k])] += part.values[k] * x[column_of(part.keys[k])];
    backward[column_of(part.keys[k])] += part.values[k] * y[row_of(part.keys[k])];
  }
  Graph graph;
  const Value values = graph.placeholder("values", {kDynamic});
  const auto product = [&](const std::vector<double>& vector, std::int64_t size,
                           bool is_transposed) {
    return apply_op(detail::kSparseMatmul,
                    {cast(values, dtype), cast(graph.constant(Array::copy(vector)), dtype),
                     graph.constant(Array::copy(part.keys)), graph.constant(Array::scalar(size))},
                    detail::with_ints({is_transposed}));
  };
  const std::vector<Value> fetches = {product(x, rows, false), product(y, columns, true)};
  const std::vector<Feed> feeds = {{values, Array::view(part.values)}};
  const std::vector<Array> alone =
      Session(graph, {.engine = Engine::kReference}).run(fetches, feeds);
  const double tolerance = dtype == DType::kFloat64 ? 1e-13 : 1e-5;
  constexpr double kPartialSums = 10;  // Of several hundred terms, each below 1.
  expect_close(alone[0], forward, tolerance, kPartialSums);
  expect_close(alone[1], backward, tolerance, kPartialSums);
  Session session(graph, {.threads = 3});
  for (int run = 0; run < 2; ++run) {
    const std::vector<Array> shared = session.run(fetches, feeds);
    for (std::size_t i = 0; i < 2; ++i) EXPECT_TRUE(to_doubles(shared[i]) == to_doubles(alone[i]));
  }
}

TEST(SparseMatmul, AgreesWithSumsOverItsEntries) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    PartMaker maker(seed);
    const std::int64_t rows = maker.below(60);
    const std::int64_t columns = maker.below(seed % 4 == 0 ? 700 : 20);
    Part part = maker.blocked(0, rows, columns, 15, columns);
    const Part more = maker.scattered(30, 0, rows, columns);
    const std::int64_t place = maker.below(std::ssize(part.keys) + 1);
    part.keys.insert(part.keys.begin() + place, more.keys.begin(), more.keys.end());
    part.values.insert(part.values.begin() + place, more.values.begin(), more.values.end());
    expect_right_products(part, rows, columns, seed % 3 == 0 ? DType::kFloat32 : DType::kFloat64);
  }
}

TEST(SparseMatmul, GivesTheSameBitsOnSeveralThreads) {
  PartMaker maker(4);
  expect_right_products(maker.blocked(0, 9000, 300, 20, 200), 9000, 300, DType::kFloat64);
  expect_right_products(maker.scattered(600'000, 0, 900, 700), 900, 700, DType::kFloat64);
}

const Part kFewEntries = {{key_of(2, 1), key_of(0, 0), key_of(2, 1), key_of(0, 2)}, {1, 2, 3, -1}};

TEST(SparseMatmul, HasDerivativesAndBatches) {
  Graph graph;
  const std::vector<Input> inputs = {
      {graph.placeholder("values", {4}), Array::copy(kFewEntries.values)},
      {graph.placeholder("x", {kDynamic}), Array::copy({0.5, -1.0, 0.25, 2.0})}};
  const Value y = matmul(sparse_value_of(kFewEntries, {3, 4}, inputs[0].node), inputs[1].node);
  expect_close(Session(graph).evaluate(y, feeds_of(inputs)), {0.75, 0, -4}, 0);
  for (const Value& output : {y, sin(slice(y, 1, 3))}) {
    expect_right_derivatives(output, inputs);
    expect_right_batches(output, inputs);
  }
}

TEST(SparseMatmul, KeepsTheNansOfDeadRowsOutOfDerivatives) {
  Graph graph;
  const Value p = graph.placeholder("p", {4});
  const Value x = graph.placeholder("x", {3});
  const Value y = matmul(sparse_value_of(kFewEntries, {3, 3}, sqrt(p)), sqrt(x));
  const std::vector<Feed> feeds = {{p, Array::copy({-1.0, 4.0, 1.0, 1.0})},
                                   {x, Array::copy({1.0, -1.0, 4.0})}};
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(gradient(at(y, 0), p), feeds), {0, 0.25, 0, 1}, 0);
    expect_close(session.evaluate(gradient(at(y, 0), x), feeds), {1, 0, 0.25}, 0);
  });
}

TEST(SparseMatmul, TakesAPatternThatOnlyARunKnows) {
  Graph graph;
  const auto indices = [&](const char* name) {
    return graph.placeholder(name, {kDynamic}, DType::kInt64);
  };
  const SparseValue matrix{.shape = {kDynamic, kDynamic},
                           .values = graph.constant(Array::copy({2.0, 3.0})),
                           .computed = {indices("rows"), indices("columns"), indices("shape")}};
  const Value y = matmul(matrix, graph.constant(Array::copy({1.0, 10.0})));
  on_each_engine(graph, [&](Session& session) {
    const auto run = [&](const KeyList& rows, const KeyList& columns, const KeyList& shape) {
      return session.evaluate(y, {{matrix.computed.rows, Array::view(rows)},
                                  {matrix.computed.columns, Array::view(columns)},
                                  {matrix.computed.shape, Array::view(shape)}});
    };
    expect_close(run({2, 0}, {0, 1}, {3, 2}), {30, 0, 2}, 0);
    for (const std::int64_t outside : {std::int64_t{-1}, std::int64_t{2}, key_of(1, 0)}) {
      const auto is_refused = throws_with<RunError>("outside the matrix");
      EXPECT_THAT([&] { run({0, outside}, {0, 1}, {2, 2}); }, is_refused);
      EXPECT_THAT([&] { run({0, 0}, {0, outside}, {2, 2}); }, is_refused);
    }
    EXPECT_THROW(run({0, 0}, {0, 1}, {1, 3}), ShapeError);
    expect_close(run({0, 0}, {0, 1}, {1, 2}), {32}, 0);
  });
}

TEST(SparseMatmul, FollowsAPatternThatChangesInEachStepOfALoop) {
  Graph graph;
  const auto indices = [&](const KeyList& list, const Shape& shape) {
    return graph.constant(Array::copy(list, shape));
  };
  const Value start = graph.placeholder("start", {2});
  const auto step = [&](const std::vector<Value>& state, const std::vector<Value>& rows) {
    const SparseValue matrix{.shape = {2, 2},
                             .values = graph.constant(Array::copy({2.0, 3.0})),
                             .computed = {rows[0], indices({0, 1}, {2}), indices({2, 2}, {2})}};
    return Scanned{{matmul(matrix, state[0])}};
  };
  const Value end = scan({start}, {indices({1, 0, 0, 1, 1, 1}, {3, 2})}, step).state[0];
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Feed> feeds = {{start, Array::copy({1.0, 10.0})}};
    expect_close(session.evaluate(end, feeds), {0, 138}, 0);
    expect_close(session.evaluate(gradient(sum(end), start), feeds), {18, 12}, 0);
  });
}

TEST(SparseMatmul, RefusesSizesThatDoNotFit) {
  Graph graph;
  const Value values = graph.placeholder("values", {4});
  const Value x = graph.placeholder("x", {3});
  const auto with = [&](const Shape& shape, const Value& entries) {
    return [=] { std::ignore = matmul(sparse_value_of(kFewEntries, shape, entries), x); };
  };
  EXPECT_THAT(with({2, 3}, values), throws_with<ShapeError>("(2, 1) is outside"));
  EXPECT_THAT(with({3, 4}, values), throws_with<ShapeError>("cannot multiply"));
  EXPECT_THAT(with({3, 3}, x), throws_with<ShapeError>("a row and a column for each value"));
}

}  // namespace
}  // namespace stitch::test
