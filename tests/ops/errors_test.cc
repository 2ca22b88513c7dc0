#include <source_location>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

class OpErrors : public testing::Test {
 protected:
  // `build` stands on the line of the call.
  template <class E>
  static void expect_refused(const std::function<void()>& build, const char* cause,
                             std::source_location where = std::source_location::current()) {
    EXPECT_THAT(build, throws_with<E>(cause, "errors_test.cc:" + std::to_string(where.line())));
  }

  template <class E>
  void expect_run_fails(const Value& output, const std::vector<Feed>& feeds, const char* cause) {
    on_each_engine(graph, [&](Session& session) {
      EXPECT_THAT([&] { session.evaluate(output, feeds); }, throws_with<E>(cause));
    });
  }

  Graph graph;
  Value s = graph.placeholder("s", {});
  Value v = graph.placeholder("v", {3});
  Value m = graph.placeholder("m", {3, 2});
  Value q = graph.placeholder("q", {2, 2});
  Value n = graph.placeholder("n", {3}, DType::kInt64);
  Value none = graph.placeholder("none", {0});
  Value a = graph.placeholder("a", {kDynamic});
  Value b = graph.placeholder("b", {kDynamic});
  Value wide = graph.placeholder("wide", {kDynamic, kDynamic});
};

TEST_F(OpErrors, ShapesThatDoNotFitNameTheUsersLine) {
  expect_refused<ShapeError>([&] { v + m; }, "'m' float64[3, 2]");
  expect_refused<ShapeError>([&] { logaddexp(v, m); }, "do not broadcast");
  expect_refused<ShapeError>([&] { Complex{v, v} * Complex{m, m}; }, "do not broadcast");
  expect_refused<ShapeError>([&] { broadcast_to(v, {4}); }, "only sizes of 1");
  expect_refused<ShapeError>([&] { reshape(m, {4, -1}); }, "do not fill");
  expect_refused<ShapeError>([&] { squeeze(m, 0); }, "not 1");
  expect_refused<ShapeError>([&] { transpose(m, {0, 0}); }, "twice");
  expect_refused<ShapeError>([&] { slice(v, 0, 2, 0, 0); }, "step");
  expect_refused<ShapeError>([&] { at(v, 3); }, "index 3");
  expect_refused<ShapeError>([&] { concatenate({m, q}, 1); }, "every other axis");
  expect_refused<ShapeError>([&] { pad(v, -1, 0); }, "slice()");
  expect_refused<ShapeError>([&] { sum(m, 2); }, "no axis 2");
  expect_refused<ShapeError>([&] { prod(m, {0, -2}); }, "twice");
  expect_refused<ShapeError>([&] { cumsum(s); }, "no axis 0");
  expect_refused<ShapeError>([&] { argmax(none); }, "no elements");
  expect_refused<ShapeError>([&] { searchsorted(m, v); }, "one axis");
  expect_refused<ShapeError>([&] { interp(s, v, none); }, "as long as");
  expect_refused<ShapeError>([&] { interp(s, none, none); }, "one knot");
  expect_refused<ShapeError>([&] { compress(v > 0, q); }, "as long as");
}

TEST_F(OpErrors, MatricesThatDoNotFitNameTheUsersLine) {
  expect_refused<ShapeError>([&] { matmul(m, m); }, "as many columns");
  expect_refused<ShapeError>([&] { matmul(s, m); }, "use *");
  expect_refused<ShapeError>([&] { cholesky(m); }, "square");
  expect_refused<ShapeError>([&] { logdet(v); }, "square");
  expect_refused<ShapeError>([&] { diagonal(m); }, "square");
  expect_refused<ShapeError>([&] { solve(q, v); }, "rows");
  expect_refused<ShapeError>([&] { solve(q, s); }, "rows");
  expect_refused<ShapeError>([&] { einsum("ij,jk", {m, m}); }, "size 2");
  expect_refused<ShapeError>([&] { einsum("i,i", {v}); }, "2 terms");
  expect_refused<ShapeError>([&] { einsum("ij", {v}); }, "each axis");
  expect_refused<ShapeError>([&] { einsum("i->j", {v}); }, "'j'");
  expect_refused<ShapeError>([&] { einsum("i->ii", {v}); }, "once");
  expect_refused<ShapeError>([&] { einsum("i..", {v}); }, "only letters");
  expect_refused<ShapeError>([&] { einsum("...->", {v}); }, "needs");
}

TEST_F(OpErrors, WrongTypesNameTheUsersLine) {
  expect_refused<TypeError>([&] { v + n; }, "cast()");
  expect_refused<TypeError>([&] { n + 0.5; }, "0.5");
  expect_refused<TypeError>([&] { exp(n); }, "int64");
  expect_refused<TypeError>([&] { sigmoid(n); }, "sigmoid");
  expect_refused<TypeError>([&] { bessel_k(1, n); }, "bessel_k");
  expect_refused<TypeError>([&] { mean(n); }, "mean");
  expect_refused<TypeError>([&] { select(v, v, v); }, "bool");
  expect_refused<TypeError>([&] { sum(v > 0); }, "cast()");
  expect_refused<TypeError>([&] { prod(v > 0); }, "cast()");
  expect_refused<TypeError>([&] { any(v); }, "bool");
  expect_refused<TypeError>([&] { gather(v, v); }, "int64");
  expect_refused<TypeError>([&] { compress(v, v); }, "bool");
  expect_refused<TypeError>([&] { searchsorted(v, n); }, "types differ");
  expect_refused<TypeError>([&] { matmul(n, n); }, "floating-point");
  expect_refused<TypeError>([&] { random_normal(s, {2}); }, "int64 scalar");
}

TEST_F(OpErrors, MisuseNamesTheUsersLine) {
  const Value stranger = Graph().constant(1.0);
  expect_refused<GraphError>([&] { s + stranger; }, "two graphs");
  expect_refused<GraphError>([&] { s + Value(); }, "empty");
  expect_refused<GraphError>([&] { stitch::erfcx(1.0); }, "constant()");
  expect_refused<GraphError>([&] { polygamma(-1, s); }, "order");
}

TEST_F(OpErrors, DynamicSizesAreCheckedInTheRun) {
  const std::vector<Feed> feeds = {
      {a, Array::zeros({1})}, {b, Array::zeros({3})}, {wide, Array::zeros({3, 2})}};
  for (const Value& output :
       {a + b, reshape(b, {2, -1}), stack({a, b}), matmul(wide, b), matmul(a, b),
        einsum("i,i", {a, b}), einsum("ij,ji", {wide, wide}), cholesky(wide), logdet(wide),
        solve(wide, b), diagonal(wide), triangular_solve(matmul(wide, transpose(wide)), a),
        compress(a > 0, b), interp(a, b, a)}) {
    SCOPED_TRACE(output.name());
    expect_run_fails<ShapeError>(output, feeds, "");
  }
}

TEST_F(OpErrors, BadValuesFailTheRun) {
  const std::vector<Feed> feeds = {{v, Array::copy({1.0, 3.0, 2.0})},
                                   {n, Array::copy<std::int64_t>({0, 3, 1})},
                                   {a, Array::zeros({0})}};
  expect_run_fails<RunError>(gather(v, n), feeds, "index 3");
  expect_run_fails<RunError>(scatter_add(v, n, 1), feeds, "index 3");
  expect_run_fails<RunError>(searchsorted(v, 1.5), feeds, "must ascend");
  expect_run_fails<RunError>(interp(1.5, v, v), feeds, "must ascend");
  expect_run_fails<RunError>(argmin(a), feeds, "no elements");
  expect_run_fails<RunError>(after(v, {assert_that(v < 3, "too large")}), feeds, "too large");
}

}  // namespace
}  // namespace stitch::test
