#include "tests/ops/sparse_parts.h"
#include "tests/support/derivatives.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

// Plain dense arithmetic, which also tracks which elements have any term.
struct Table {
  Table(std::int64_t row_count, std::int64_t column_count, const std::vector<Part>& parts = {})
      : rows(row_count), columns(column_count), values(rows * columns), is_filled(rows * columns) {
    for (const Part& part : parts) {
      for (std::size_t k = 0; k < part.keys.size(); ++k) {
        if (part.keys[k] >= 0) add(row_of(part.keys[k]), column_of(part.keys[k]), part.values[k]);
      }
    }
  }

  void add(std::int64_t row, std::int64_t column, double value) {
    values[row * columns + column] += value;
    is_filled[row * columns + column] = 1;
  }

  template <class Visit>
  void for_each_in_row(std::int64_t row, const Visit& visit) const {
    const char* filled = is_filled.data() + row * columns;
    const double* value = values.data() + row * columns;
    for (std::int64_t j = 0; j < columns; ++j) {
      if (filled[j] != 0) visit(j, value[j]);
    }
  }

  // Adds its transpose to `other`.
  [[nodiscard]] Table transposed_onto(Table other) const {
    for (std::int64_t i = 0; i < rows; ++i) {
      for_each_in_row(i, [&](std::int64_t j, double value) { other.add(j, i, value); });
    }
    return other;
  }

  Table operator*(const Table& other) const {
    Table product(rows, other.columns);
    for (std::int64_t i = 0; i < rows; ++i) {
      for_each_in_row(i, [&](std::int64_t j, double a) {
        other.for_each_in_row(j, [&](std::int64_t k, double b) { product.add(i, k, a * b); });
      });
    }
    return product;
  }

  [[nodiscard]] Part entries(Triangles triangles = Triangles::kBoth) const {
    Part part;
    for (std::int64_t i = 0; i < rows; ++i) {
      for_each_in_row(i, [&](std::int64_t j, double value) {
        if (triangles == Triangles::kLower ? j > i : triangles == Triangles::kUpper && j < i)
          return;
        part.keys.push_back(key_of(i, j));
        part.values.push_back(value);
      });
    }
    return part;
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<double> values;
  std::vector<char> is_filled;
};

// M, which is also the left factor of the product, and J.
struct SparseProblem {
  std::int64_t parameters;
  std::int64_t variables;
  std::vector<Part> middle;
  std::vector<Part> jacobian;

  [[nodiscard]] Table full_jacobian() const {
    Table table(variables, parameters, jacobian);
    for (std::int64_t i = 0; i < parameters; ++i) table.add(i, i, 1);
    return table;
  }
  [[nodiscard]] Table product() const {
    return Table(variables, variables, middle) * full_jacobian();
  }
  [[nodiscard]] Table gram() const {
    const Table half = full_jacobian().transposed_onto({parameters, variables}) * product();
    return half.transposed_onto(half);
  }
};

SparseProblem random_problem(std::uint64_t seed, std::int64_t size) {
  PartMaker maker(seed);
  const std::int64_t n = maker.below(size + 1);
  // The last two variables have no entries in J.
  const std::int64_t end = n + maker.below(size + 1);
  SparseProblem problem{n, end + 2};
  if (maker.below(4) > 0) problem.jacobian.push_back(maker.blocked(n, end, n, 12, size));
  if (maker.below(2) > 0) problem.jacobian.push_back(maker.scattered(size, n, end, n));
  if (maker.below(2) > 0) problem.middle.push_back(maker.diagonal(0, end));
  for (std::int64_t i = maker.below(3); i > 0; --i) {
    problem.middle.push_back(maker.scattered(maker.below(2 * size), 0, end + 2, end + 2));
  }
  return problem;
}

// Keys and values are placeholders, so that nothing is folded.
struct SparseGraph {
  explicit SparseGraph(const SparseProblem& problem, DType dtype = DType::kFloat64,
                       bool is_static = false) {
    const auto entries_of = [&](const Part& part) {
      const Shape shape = {is_static ? std::ssize(part.keys) : kDynamic};
      const std::string name = std::to_string(values.size());
      keys.push_back({graph.placeholder("k" + name, shape, DType::kInt64), Array::copy(part.keys)});
      values.push_back({graph.placeholder("v" + name, shape), Array::copy(part.values)});
      return detail::Entries{is_static ? graph.constant(keys.back().value) : keys.back().node,
                             cast(values.back().node, dtype)};
    };
    for (const Part& part : problem.middle) middle.push_back(entries_of(part));
    for (const Part& part : problem.jacobian) jacobian.parts.push_back(entries_of(part));
    jacobian.parameter_count = graph.constant(Array::scalar(problem.parameters));
  }

  [[nodiscard]] std::vector<Feed> feeds() const {
    std::vector<Feed> all = feeds_of(keys);
    for (const Feed& feed : feeds_of(values)) all.push_back(feed);
    return all;
  }

  Graph graph;
  std::vector<Input> keys;
  std::vector<Input> values;
  std::vector<detail::Entries> middle;
  detail::JacobianEntries jacobian;
};

void expect_as_dense(const SparseProblem& problem, DType dtype = DType::kFloat64) {
  SparseGraph built(problem, dtype);
  const auto& [graph, keys, values, middle, jacobian] = built;
  const Table gram = problem.gram();
  std::vector<Part> expected = {problem.product().entries()};
  std::vector<Value> patterns = {product_pattern(middle, jacobian)};
  std::vector<Value> fetches = {sparse_product(middle, jacobian, patterns[0])};
  for (const Triangles triangles : {Triangles::kBoth, Triangles::kLower, Triangles::kUpper}) {
    expected.push_back(gram.entries(triangles));
    patterns.push_back(gram_pattern(middle, jacobian, triangles));
    fetches.push_back(sparse_gram(middle, jacobian, patterns.back()));
  }
  fetches.insert(fetches.end(), {dense_gram(middle, jacobian), gram_diagonal(middle, jacobian)});
  expected.insert(expected.end(), {{{}, gram.values}, {}});
  for (std::int64_t i = 0; i < gram.rows; ++i) {
    expected.back().values.push_back(gram.values[i * (gram.rows + 1)]);
  }
  const std::size_t first_pattern = fetches.size();
  fetches.insert(fetches.end(), patterns.begin(), patterns.end());

  const std::vector<Array> reference =
      Session(graph, {.engine = Engine::kReference}).run(fetches, built.feeds());
  for (std::size_t i = 0; i < first_pattern; ++i) {
    SCOPED_TRACE("result " + std::to_string(i));
    expect_close(reference[i], expected[i].values, dtype == DType::kFloat64 ? 1e-12 : 1e-4, 1);
    if (i >= patterns.size()) continue;
    EXPECT_TRUE(
        std::ranges::equal(reference[first_pattern + i].values<std::int64_t>(), expected[i].keys));
  }
  // The reference engine has one thread. A second run finds the scratch memory used.
  Session session(graph, {.threads = 3, .engine = Engine::kInterpreted});
  for (const Input& input : keys) session.bind(input.node, input.value);
  for (int run = 0; run < 2; ++run) {
    const std::vector<Array> planned = session.run(fetches, feeds_of(values));
    for (std::size_t i = 0; i < fetches.size(); ++i) {
      ASSERT_EQ(planned[i].shape(), reference[i].shape());
      EXPECT_EQ(std::memcmp(planned[i].data(), reference[i].data(), planned[i].byte_count()), 0);
    }
  }
}

TEST(SparseOps, AgreeWithDenseArithmeticOnRandomPatterns) {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    expect_as_dense(random_problem(seed, seed % 2 == 0 ? 5 : 45),
                    seed % 5 == 0 ? DType::kFloat32 : DType::kFloat64);
  }
}

TEST(SparseOps, AgreeWithDenseArithmeticWhenThreadsShareTheWork) {
  PartMaker maker(1);
  // Many blocks, which run in waves, and then a few whose strips are shared out.
  expect_as_dense({150,
                   650,
                   {maker.diagonal(0, 650), maker.scattered(400, 0, 650, 650)},
                   {maker.blocked(150, 650, 150, 8, 90)}});
  expect_as_dense({400,
                   412,
                   {maker.diagonal(400, 412), maker.scattered(20, 400, 412, 412)},
                   {maker.blocked(400, 412, 400, 2, 2000)}});
}

TEST(SparseOps, CutLongRunsOfRowsIntoSeveralBlocks) {
  PartMaker maker(2);
  expect_as_dense({12, 612, {maker.diagonal(12, 612)}, {maker.blocked(12, 612, 12, 600, 200)}});
  // Rows of the first 60 columns each meet one of the last 60, so that J and T share only some.
  KeyList rows;
  KeyList pairs;
  for (std::int64_t row = 80; row < 260; ++row) {
    for (std::int64_t j = 0; j < 60; ++j) rows.push_back(key_of(row, row < 170 ? j : j + 20));
    if (row < 170) pairs.push_back(key_of(row, row + 90));
  }
  const SparseProblem paired = {80, 260, {maker.with_values(pairs)}, {maker.with_values(rows)}};
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) expect_as_dense(paired, dtype);
}

TEST(SparseOps, KeepANanToTheElementsThatDependOnIt) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    SparseProblem problem = random_problem(seed, 30);
    for (Part& part : seed % 2 == 0 ? problem.jacobian : problem.middle) {
      if (!part.values.empty()) part.values[part.values.size() * 3 / 4] = NAN;
    }
    expect_as_dense(problem);
  }
}

TEST(SparseOps, GiveTheValuesAtAnyKeysThatAreAskedFor) {
  const SparseProblem problem = {
      3, 4, {{{key_of(3, 3), key_of(1, 3)}, {0.5, 1}}}, {{{key_of(3, 2), key_of(3, 0)}, {2, 3}}}};
  SparseGraph built(problem);
  const Value keys = built.graph.constant(
      Array::copy({key_of(0, 2), key_of(1, 0), key_of(1, 1), key_of(2, 2), key_of(3, 0)}));
  const Value in_gram = sparse_gram(built.middle, built.jacobian, slice(keys, 0, 4));
  const Value in_product = sparse_product(built.middle, built.jacobian, keys);
  EXPECT_EQ(in_gram.shape(), Shape{4});
  on_each_engine(built.graph, [&](Session& session) {
    expect_close(session.evaluate(in_gram, built.feeds()), {6, 3, 0, 4}, 0);
    expect_close(session.evaluate(in_product, built.feeds()), {0, 3, 0, 0, 1.5}, 0);
  });
}

TEST(SparseOps, GiveTheDiagonalOfAMatrixThatIsTooFullToList) {
  constexpr std::int64_t kCount = 200'000;
  Graph graph;
  const Value index = arange(graph, kCount);
  const Value values = cast(index, DType::kFloat64);
  const std::array<detail::Entries, 2> middle = {
      {{index * key_of(1, 0) + kCount, values},
       {graph.constant(Array::scalar(key_of(kCount, kCount))), graph.constant(0.5)}}};
  const detail::JacobianEntries jacobian = {graph.constant(Array::scalar(kCount)),
                                            {{index + key_of(kCount, 0), values}}};
  Session session(graph);
  EXPECT_EQ(
      session.evaluate(max(abs(gram_diagonal(middle, jacobian) - 3 * values * values))).item(), 0);
  for (const Value& pattern :
       {gram_pattern(middle, jacobian, Triangles::kUpper), product_pattern(middle, jacobian)}) {
    EXPECT_THAT([&] { session.evaluate(pattern); }, throws_with<RunError>("too many to list"));
  }
}

// Finite differences move every value, so none is NaN here.
SparseProblem small_problem() {
  return {
      3,
      6,
      {{{key_of(3, 3), key_of(4, 0), -1, key_of(3, 4)}, {0.7, -0.4, 0.9, 1.1}},
       {{key_of(1, 1), key_of(2, 0), key_of(5, 1), key_of(3, 4)}, {0.3, 0.8, 0.5, -0.6}}},
      {{{key_of(3, 2), key_of(4, 1), key_of(3, 0), -1, key_of(3, 2)}, {1.2, -0.5, 0.6, 2, 0.1}}}};
}

std::vector<Value> all_sparse_ops(const SparseGraph& built) {
  const auto& [graph, keys, values, middle, jacobian] = built;
  return {sparse_product(middle, jacobian, product_pattern(middle, jacobian)),
          sparse_gram(middle, jacobian, gram_pattern(middle, jacobian, Triangles::kLower)),
          dense_gram(middle, jacobian), gram_diagonal(middle, jacobian)};
}

TEST(SparseOps, HaveDerivativesAndBatches) {
  SparseGraph built(small_problem(), DType::kFloat64, true);
  for (const Value& output : all_sparse_ops(built)) {
    SCOPED_TRACE(std::string(detail::node_of(output).op->name));
    expect_right_derivatives(output, built.values);
    expect_right_batches(output, built.values);
  }
}

TEST(SparseOps, HaveDerivativesUnderNestedBatches) {
  Graph graph;
  const Value m = graph.placeholder("m", {kDynamic, 2});
  const Value j = graph.placeholder("j", {2, 1, 2});
  const auto keys = [&](std::int64_t a, std::int64_t b, const Shape& shape) {
    return graph.constant(Array::copy({a, b}, shape));
  };
  const auto gram = [&](const Value& middle, const Value& row) {
    return detail::dense_gram(
        std::array{detail::Entries{keys(key_of(2, 2), key_of(2, 0), {2}), middle}},
        {graph.constant(Array::scalar(std::int64_t{2})),
         {{keys(key_of(2, 0), key_of(2, 1), {1, 2}), row}}});
  };
  const Value nested = vmap({m}, [&](const std::vector<Value>& middle) {
    return vmap(
        {j}, [&](const std::vector<Value>& row) { return std::vector{gram(middle[0], row[0])}; });
  })[0];
  const std::vector<Input> inputs = {{m, Array::copy({0.5, 1.0, 0.0, 2.0}, {2, 2})},
                                     {j, Array::copy({1.0, 2.0, -1.0, 0.5}, {2, 1, 2})}};
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(nested, feeds_of(inputs)),
                 {3, 4, 4, 4, -1, 0, 0, 0.25, 4, 4, 4, 0, -4, 1, 1, 0}, 0);
  });
  expect_right_derivatives(nested, inputs);
}

TEST(SparseOps, AreStoredWithTheirDerivatives) {
  SparseGraph built(small_problem(), DType::kFloat64, true);
  Value cost = built.graph.constant(0.0);
  for (const Value& output : all_sparse_ops(built)) cost += sum(sin(output));
  const Value derivative = gradient(cost, built.values.back().node);
  const TemporaryFolder folder;
  save_graph(folder.path() / "sparse.stitch", built.graph, {{"derivative", derivative}});
  std::vector<Feed> by_name;
  by_name.reserve(built.values.size());
  for (std::size_t i = 0; i < built.values.size(); ++i) {
    by_name.push_back({"v" + std::to_string(i), built.values[i].value});
  }
  const Array expected = Session(built.graph).evaluate(derivative, feeds_of(built.values));
  on_each_engine(load_graph(folder.path() / "sparse.stitch").graph, [&](Session& session) {
    expect_close(session.evaluate("derivative", by_name), to_doubles(expected), 1e-13, 1);
  });
}

TEST(SparseOps, AnalyseKeysOnlyWhenTheyChange) {
  Graph graph;
  const Value rows = graph.placeholder("rows", {kDynamic}, DType::kInt64);
  const Value values = graph.placeholder("values", {kDynamic});
  const Value diagonal =
      detail::gram_diagonal(std::array{detail::Entries{rows * key_of(1, 1), values}},
                            {graph.constant(Array::scalar(std::int64_t{2}))});
  Session session(graph, {.cache_bytes = 0});
  const std::vector<double> ones(100, 1.0);
  const auto run = [&] { return session.evaluate(diagonal, {{values, Array::view(ones)}}); };
  session.bind(rows, Array::copy(KeyList(100, 1)));
  expect_close(run(), {0, 200}, 0);
  const std::uint64_t calls = session.statistics().calls_run;
  expect_close(run(), {0, 200}, 0);
  EXPECT_EQ(session.statistics().calls_run, calls + 1);

  session.bind(rows, Array::copy(KeyList(100, (std::int64_t{1} << 31) - 1)));
  for (int attempt = 0; attempt < 2; ++attempt) EXPECT_THAT(run, throws_with<RunError>("2^31 - 1"));
  session.bind(rows, Array::copy(KeyList(99, 0)));
  EXPECT_THAT(run, throws_with<ShapeError>("the shape of their keys"));
  session.bind(rows, Array::copy(KeyList(100, 0)));
  expect_close(run(), {200, 0}, 0);
}

TEST(SparseOps, RefuseKeysOutsideTheirMatrices) {
  const auto expect_refused = [](std::int64_t in_jacobian, const KeyList& wanted,
                                 const std::string& problem) {
    SparseGraph built({2, 3, {{{key_of(2, 2)}, {1}}}, {{{in_jacobian}, {1}}}});
    const Value pattern = built.graph.constant(Array::copy(wanted));
    for (const Value& output : {sparse_product(built.middle, built.jacobian, pattern),
                                sparse_gram(built.middle, built.jacobian, pattern)}) {
      on_each_engine(built.graph, [&](Session& session) {
        EXPECT_THAT([&] { session.evaluate(output, built.feeds()); },
                    throws_with<RunError>(problem));
      });
    }
  };
  expect_refused(key_of(2, 2), {0}, "column 2, but there are 2 parameters");
  expect_refused(key_of(1, 0), {0}, "row 1 is a parameter's");
  expect_refused(key_of(2, 0), {key_of(0, 2)}, "outside the matrix");
}

}  // namespace
}  // namespace stitch::test
