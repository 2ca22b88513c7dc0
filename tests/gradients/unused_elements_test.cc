#include <cmath>

#include "tests/support/engines.h"

// Each function is smooth, but is computed by way of elements that are not, and that it never uses.

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

class UnusedElements : public testing::Test {
 protected:
  Value numbers(std::initializer_list<double> values, const Shape& shape = {}) {
    return graph.constant(shape.is_scalar() ? Array::copy(values) : Array::copy(values, shape));
  }
  Value flags(std::initializer_list<bool> values) { return graph.constant(Array::copy(values)); }
  Value indices(std::initializer_list<std::int64_t> values) {
    return graph.constant(Array::copy(values));
  }
  /// For a function that is `factor` times sqrt(a).
  void expect_root(const Value& function, double factor, const std::vector<Feed>& feeds = {}) {
    expect_taylor(function, a, feeds, {factor, factor / 2, -factor / 4});
  }
  void expect_values(const Value& value, const std::vector<double>& expected) {
    on_each_engine(graph,
                   [&](Session& run) { expect_close(run.evaluate(value), expected, 1e-12); });
  }

  Graph graph;
  Value a = graph.variable("a", 1.0);
  /// Its entries 1 and 3 are 2 sqrt(a) and 3 sqrt(a).
  Value roots = sqrt(a * numbers({0, 4, -1, 9}));
};

TEST_F(UnusedElements, OfASliceAddNothing) {
  const Value x = graph.variable("x", Array::copy({0.0, 1.0, 2.0}));
  const Value cost = sum(slice(log(x), 1, kEnd));
  expect_values(gradient(cost, x), {0, 1, 0.5});
  expect_values(hessian(cost, x), {0, 0, 0, 0, -1, 0, 0, 0, -0.25});
  expect_root(sum(slice(roots, 1, kEnd, 0, 2)), 5);
  expect_root(at(roots, 1) + at(roots, 3), 5);
  expect_root(sum(at(reshape(roots, {2, 2}), 1, 1)), 5);
  expect_root(at(at(transpose(reshape(roots, {2, 2})), 1), 0), 2);
}

TEST_F(UnusedElements, OfAGatherAddNothing) {
  expect_root(sum(gather(roots, indices({3, 1, -1}))), 8);
  expect_root(sum(gather(roots, indices({1}))) + at(roots, 3), 5);
  expect_root(sum(compress(flags({false, true, false, true}), roots)), 5);
  expect_root(at(scatter_add(numbers({0, 0}), indices({0, 1, 0, 1}), roots), 1), 5);
  expect_root(at(sum(reshape(roots, {2, 2}), 0), 1), 5);
  expect_root(at(concatenate({roots, roots}), 5), 2);
}

TEST_F(UnusedElements, DoNotHideAUsedNan) {
  expect_taylor(sum(slice(roots, 1, kEnd)), a, {}, {NAN, NAN, NAN});
}

TEST_F(UnusedElements, OfAMatrixProductAddNothing) {
  const Value rows = numbers({1, 2, NAN, 1, 3, 1}, {3, 2});
  const Value w = graph.variable("w", Array::copy({1.0, 1.0}));
  const Value is_kept = flags({true, false, true});
  expect_values(gradient(sum(select(is_kept, matmul(rows, w), 0)), w), {4, 3});
  expect_values(gradient(sum(select(is_kept, matmul(w, transpose(rows)), 0)), w), {4, 3});
  expect_values(hessian(sum(select(is_kept, square(matmul(rows, w)), 0)), w), {20, 10, 10, 10});

  const Value matrix = reshape(roots, {2, 2});
  expect_root(at(matmul(numbers({1, 2}), matrix), 1), 8);
  expect_root(sqrt(at(at(matmul(transpose(matrix), matrix), 1), 1)), std::sqrt(13));
  expect_root(
      at(einsum("bi,bi->b", {reshape(roots, {4, 1}), sqrt(numbers({-1, 1, 1, 1}, {4, 1}))}), 1), 2);
}

TEST_F(UnusedElements, OfCumulativeOpsAddNothing) {
  const Value terms = sqrt(a * numbers({4, 9, 0, -1}));
  expect_root(at(cumsum(terms), 1), 5);
  expect_root(at(cumprod(terms), 0), 2);
  expect_root(sqrt(at(cumprod(terms), 1)), std::sqrt(6));
  expect_root(sqrt(at(prod(reshape(roots, {2, 2}), 0), 1)), std::sqrt(6));
}

TEST_F(UnusedElements, OfABatchOfMatricesAddNothing) {
  const Value matrices = a * numbers({4, 0, 0, 4, 0, 0, 0, 0}, {2, 2, 2});
  expect_taylor(at(logdet(matrices), 0), a, {}, {std::log(16), 2, -2});
  expect_root(sum(at(cholesky(matrices), 0)), 4);
  expect_taylor(sum(at(solve(matrices, numbers({1, 3})), 0)), a, {}, {1, -1, 2});
  expect_taylor(sum(at(solve(at(matrices, 0), numbers({1, NAN, 3, 1}, {2, 2})), 0, 1)), a, {},
                {1, -1, 2});
}

TEST_F(UnusedElements, OutsideATriangleOrADiagonalAddNothing) {
  const Value lower = sqrt(a * numbers({4, -1, 1, 16}, {2, 2}));
  expect_root(sum(diagonal(lower)), 6);
  expect_root(einsum("ii", {lower}), 6);
  expect_root(1 / sum(triangular_solve(lower, numbers({2, 5}))), 0.5);
  expect_root(square(at(at(cholesky(lower), 0), 0)), 2);
}

TEST_F(UnusedElements, OfAnImageAddNothing) {
  const Value image = reshape(sqrt(a * numbers({4, 9, 0, -1})), {1, 4, 1});
  const Value filters = a * numbers({1, 2}, {2, 1, 1});
  expect_taylor(sum(at(conv(image, filters), 0, 1)), a, {}, {8, 12, 6});
  expect_root(sum(at(average_pool(image), 0, 1)), 2.5);
}

TEST_F(UnusedElements, IncludeAllOfAnEmptySum) {
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<Feed> none = {{x, Array::zeros({0})}};
  const Value steep = sqrt(a - 1);
  const Value data = numbers({1, 2});
  expect_root(sum(steep * x), 0, none);
  expect_root(sum(broadcast_to(steep, extents(x))), 0, none);
  expect_root(sum(steep * compress(data > 5, data)), 0);
  expect_root(sum(steep * slice(data, 0, 0)), 0);
  expect_root(sum(matmul(expand_dims(x, 1), flatten(steep))), 0, none);
  expect_root(sqrt(sum(a * x)), 0, none);
  expect_root(sum(sqrt(a) * x), 3, {{x, Array::copy({1.0, 2.0})}});
}

TEST_F(UnusedElements, IncludeThoseThatDoNotMove) {
  expect_root(sqrt(maximum(a - 2, 0)), 0);
  expect_root(sum(sqrt(pad(a * numbers({4, 9}), 1, 1))), 5);
  expect_root(sum(sqrt(scatter_add(numbers({0, 0, 0}), indices({1}), 4 * a))), 2);
  expect_root(sum(sqrt(matmul(pad(a * numbers({4}, {1, 1}), 0, 1), numbers({1, 4}, {1, 2})))), 6);
  expect_root(sqrt(cond(a > 2, [&] { return a; }, [&] { return graph.constant(0.0); })), 0);
  expect_root(
      checkpoint({maximum(a - 2, 0)}, [](const Values& x) { return Values{sqrt(x[0])}; })[0], 0);
}

TEST_F(UnusedElements, IncludeAStateThatStartsAsAConstant) {
  const auto step = [&](const Values& state, const Values&) {
    return Scanned{{sqrt(state[0]) + a}};
  };
  expect_taylor(scan({graph.constant(0.0)}, {}, step, {.length = 2}).state[0], a, {},
                {2, 1.5, -0.25});
}

TEST_F(UnusedElements, KeepAnInfiniteDerivativeInItsOwnEntry) {
  // Few elements go one by one, and many as a batch.
  for (const int size : {3, 20}) {
    std::vector<double> point(size, 4);
    point[1] = 0;
    const Value x = graph.constant(Array::copy(point));
    const auto on_diagonal = [&](double usual, double second) {
      std::vector<double> entries(point.size() * point.size());
      for (int i = 0; i < size; ++i) entries[i * size + i] = i == 1 ? second : usual;
      return entries;
    };
    expect_values(jacobian(sqrt(x), x), on_diagonal(0.25, INFINITY));
    expect_values(hessian(sum(sqrt(x)), x), on_diagonal(-0.03125, -INFINITY));
  }
}

}  // namespace
}  // namespace stitch::test
