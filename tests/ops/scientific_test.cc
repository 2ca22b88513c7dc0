#include <cmath>
#include <numbers>

#include "tests/support/engines.h"

// What the cases of every_op_test.cc cannot show: ties, ends of ranges, dead elements and errors.

namespace stitch::test {
namespace {

const double kNotANumber = std::nan("");

class Scientific : public testing::Test {
 protected:
  Value array(const std::vector<double>& elements, const Shape& shape) {
    return graph.variable("", Array::copy(elements, shape));
  }
  Value vector(const std::vector<double>& elements) { return array(elements, {elements.size()}); }
  Value integers(const std::vector<std::int64_t>& elements) {
    return graph.constant(Array::copy(elements));
  }
  void expect(const Value& value, const std::vector<double>& expected, double tolerance = 1e-13) {
    on_each_engine(graph, [&](Session& session) {
      expect_close(session.evaluate(value), expected, tolerance, 1);
    });
  }
  // In both modes.
  void expect_gradient(const Value& cost, const Value& x, const std::vector<double>& expected) {
    expect(gradient(cost, x), expected);
    std::vector<Value> slopes;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      std::vector<double> direction(expected.size());
      direction[i] = 1;
      slopes.push_back(jvp({cost}, {x}, {array(direction, x.shape())})[0]);
    }
    expect(stack(slopes), expected);
  }
  void expect_run_error(const Value& value, const std::string& words) {
    on_each_engine(graph, [&](Session& session) {
      EXPECT_THAT([&] { std::ignore = session.evaluate(value); }, throws_with<RunError>(words));
    });
  }

  Graph graph;
};

TEST_F(Scientific, WhatIsOverwrittenIsDead) {
  const Value x = vector({-1, 4, 9});
  const Value updates = vector({-1, 16});
  const Value cost = sum(scatter_set(sqrt(x), integers({0, -3}), sqrt(updates)));
  expect(cost, {9});
  expect_gradient(cost, x, {0, 0.25, 1.0 / 6});
  expect_gradient(cost, updates, {0, 0.125});
  expect(hessian_diagonal(cost, x), {0, -1.0 / 32, -1.0 / 108});
  expect_gradient(sum(sqrt(scatter_set(x, 0, 0))), x, {0, 0.25, 1.0 / 6});
}

TEST_F(Scientific, SettingAndSortingKeepAHessianSparse) {
  const Value x = graph.variable("x", Array::copy(std::vector(500, 2.0)));
  const SparseValue h = sparse_hessian(sum(pow(scatter_set(x, 7, 2 * at(x, 3)), 3)), {x});
  EXPECT_EQ(h.rows.size(), 499);
  EXPECT_EQ(h.rows, h.columns);
  expect(slice(h.values, 2, 5), {12, 12 + 96, 12});
  expect(size(sparse_hessian(sum(pow(sort(x), 3)), {x}).values), {500});
}

TEST_F(Scientific, IndicesOutsideTheirOwnAxisFailTheRun) {
  const Value m = array({1, 2, 3, 4, 5, 6}, {2, 3});
  const Value x = flatten(m);
  expect_run_error(scatter_set(x, integers({0, 6}), 1), "index 6 is outside an axis of size 6");
  expect_run_error(gather_nd(m, {integers({0}), integers({3})}), "3 is outside an axis of size 3");
  expect_run_error(dynamic_slice(x, at(integers({5}), 0), 2), "index 6 is outside");
  expect_run_error(dynamic_slice(x, at(integers({-1}), 0), 2), "index 6 is outside");
  expect_run_error(dynamic_update_slice(x, vector({1, 2}), -7), "index -7 is outside");
  const auto set_one = [&](const std::vector<Value>& i) {
    return std::vector{scatter_set(x, i[0], 0)};
  };
  expect_run_error(vmap({integers({6, 0})}, set_one)[0], "index 6 is outside an axis of size 6");
}

TEST_F(Scientific, SortingIsStableWithNanLast) {
  const Value x = vector({kNotANumber, 0.0, HUGE_VAL, -0.0, -kNotANumber, -HUGE_VAL, 0.0, -1});
  expect(argsort(x), {5, 7, 1, 3, 6, 2, 0, 4});
  expect(argsort(cast(x, DType::kFloat32)), {5, 7, 1, 3, 6, 2, 0, 4});
}

TEST_F(Scientific, SymmetricFunctionsOfRepeatedValuesHaveTheirGradient) {
  const Value identity = array({1, 0, 0, 1}, {2, 2});
  expect_gradient(sum(log(eigvalsh(identity))), identity, {1, 0, 0, 1});
  expect_gradient(sum(log(eigh(identity).values)), identity, {1, 0, 0, 1});
  expect_gradient(sum(log(svdvals(identity))), identity, {1, 0, 0, 1});
  // Its eigenvalues are 1, 1 and 4, and its inverse is the identity less a quarter everywhere.
  const Value a = array({2, 1, 1, 1, 2, 1, 1, 1, 2}, {3, 3});
  expect_gradient(sum(log(eigvalsh(a))), a, {0.75, 0, 0, -0.5, 0.75, 0, -0.5, -0.5, 0.75});
  const Value singular = array({3, 0, 0, 0, 0, 0}, {3, 2});
  expect_gradient(sum(square(svdvals(singular))), singular, {6, 0, 0, 0, 0, 0});
}

TEST_F(Scientific, DerivativesThatTiesLeaveOpenAreNan) {
  const Value identity = array({1, 0, 0, 1}, {2, 2});
  const Value singular = array({3, 0, 0, 0}, {2, 2});
  const Value dependent = array({0.1, 0.3, 0.2, 0.6, 0.7, 2.1}, {3, 2});
  for (const Value& derivative :
       {gradient(at(eigvalsh(identity), 0), identity), gradient(at(svdvals(identity), 0), identity),
        gradient(sum(svdvals(singular)), singular), gradient(sum(eigh(identity).vectors), identity),
        gradient(sum(svd(identity).u), identity), gradient(sum(qr(dependent).q), dependent),
        jvp({eigh(identity).vectors}, {identity}, {identity})[0],
        hessian(sum(log(eigvalsh(identity))), identity)}) {
    expect(any(isnan(derivative)), {1});
  }
}

// The largest eigenvalue of diag(1, 1, 3) + t (e1 e3' + e3 e1') is 2 + sqrt(1 + t^2).
TEST_F(Scientific, TiesElsewhereLeaveASimpleValueItsDerivatives) {
  const Value t = graph.placeholder("t", {});
  const Value a = diag(vector({1, 1, 3})) +
                  t * graph.constant(Array::copy<double>({0, 0, 1, 0, 0, 0, 1, 0, 0}, {3, 3}));
  expect_taylor(at(eigvalsh(a), -1), t, {{t, 0.0}}, {3, 0, 1});
  expect_taylor(at(svdvals(a), 0), t, {{t, 0.0}}, {3, 0, 1});
  on_each_engine(graph, [&](Session& session) {
    const Value first = at(at(eigh(a).vectors, -1, 1), 0);
    EXPECT_NEAR(session.evaluate(gradient(first, t), {{t, 0.0}}).item(), 0.5, 1e-15);
  });
}

// For the matrix of rank one whose rows are all (1, t), x = (1, t) mean(b) / (1 + t^2).
TEST_F(Scientific, LeastSquaresIsShortestAndSmoothAtALowerRank) {
  const Value t = graph.placeholder("t", {});
  const Value a = broadcast_to(stack({1 + 0 * t, t}), {3, 2});
  const Value b = vector({1, 2, 6});
  expect_taylor(at(lstsq(a, b), 0), t, {{t, 1.0}}, {1.5, -1.5, 1.5});
  expect_taylor(at(matmul(pinv(a), b), 0), t, {{t, 1.0}}, {1.5, -1.5, 1.5});
  expect_taylor(sum(lstsq(t * eye(graph, 3), b)), t, {{t, 1.0}}, {9, -9, 18});
}

TEST_F(Scientific, ANanSpoilsOnlyItsOwnProblem) {
  const Value batch = array({kNotANumber, 0, 0, 1, 2, 0, 0, 3}, {2, 2, 2});
  expect(eigvalsh(batch), {kNotANumber, kNotANumber, 2, 3});
  expect(svdvals(batch), {kNotANumber, kNotANumber, 3, 2});
  expect(trace(qr(batch).r), {kNotANumber, 5});
  expect(lstsq(at(batch, 1), array({HUGE_VAL, 4, 1, 9}, {2, 2})), {kNotANumber, 2, kNotANumber, 3});
  const Value rows = array({-1, 1, 4, 16}, {2, 2});
  expect(gradient(sum(at(rfft(sqrt(rows)).real, 1)), rows), {0, 0, 0.5, 0});
}

TEST_F(Scientific, FourierTransformsOfAnyLengthFindOneWave) {
  for (const std::int64_t length : {2, 7, 29, 58, 77, 256, 1009, 2310}) {
    SCOPED_TRACE(length);
    const Value places = cast(arange(graph, length), DType::kFloat64);
    const Complex wave = polar(1, 2 * std::numbers::pi / static_cast<double>(length) * places);
    const Complex spectrum = fft(wave, {.norm = FftNorm::kForward});
    expect(max(abs(spectrum - cast(places == 1, DType::kFloat64))), {0}, 1e-14);
    const Value x = sin(square(places));
    expect(max(abs(irfft(rfft(x), {.length = length}) - x)), {0}, 1e-13);
  }
}

// P(1, x) = 1 - exp(-x), I(a, 1, x) = x^a and I(1, b, x) = 1 - (1 - x)^b.
TEST_F(Scientific, IncompleteFunctionsHaveTheirLimitsAndTails) {
  const Value t = graph.placeholder("t", {});
  expect_taylor(gammainc(1, t), t, {{t, 0.0}}, {0, 1, -1});
  expect_taylor(gammainc(1, t), t, {{t, HUGE_VAL}}, {1, 0, 0});
  expect_taylor(gammainc(t, 0 * t), t, {{t, 2.5}}, {0, 0, 0});
  const double tail = std::exp(-600.0);
  expect_taylor(gammaincc(1, t), t, {{t, 600.0}}, {tail, -tail, tail});
  expect_taylor(betainc(2, 1, t), t, {{t, 0.0}}, {0, 0, 2});
  expect_taylor(betainc(2, 1, t), t, {{t, 1.0}}, {1, 2, 2});
  for (const double x : {1e-30, 0.3, 0.999}) {
    const double power = std::pow(x, 3);
    const double slope = power * std::log(x);
    expect_taylor(betainc(t, 1, x), t, {{t, 3.0}}, {power, slope, slope * std::log(x)});
  }
  // For a tiny x, the second derivative in b has a root close to a = 1.
  for (const double x : {1e-4, 0.3, 1 - 1e-15}) {
    const double rest = std::log1p(-x);
    const double upper = std::exp(3 * rest);
    expect_taylor(betainc(1, t, x), t, {{t, 3.0}},
                  {-std::expm1(3 * rest), -upper * rest, -upper * rest * rest});
  }
  expect(gammainc(vector({0, -1, 1}), vector({1, 1, -1})), std::vector(3, kNotANumber));
  expect(betainc(vector({0, 1}), 1, vector({0.5, 1.5})), std::vector(2, kNotANumber));
}

TEST_F(Scientific, BadArgumentsAreExplained) {
  const Value x = vector({1, 2});
  const Value m = array({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_THAT([&] { eigh(m); }, throws_with<ShapeError>("eigh", "square"));
  EXPECT_THAT([&] { svd(x); }, throws_with<ShapeError>("svd", "two axes"));
  EXPECT_THAT([&] { qr(cast(m, DType::kInt64)); }, throws_with<TypeError>("qr", "cast()"));
  EXPECT_THAT([&] { lstsq(transpose(m), x); }, throws_with<ShapeError>("lstsq", "rows"));
  EXPECT_THAT([&] { cross(x, x); }, throws_with<ShapeError>("cross", "size 3"));
  EXPECT_THAT([&] { dot(m, x); }, throws_with<ShapeError>("dot", "last axis"));
  EXPECT_THAT([&] { roll(x, at(x, 0)); }, throws_with<TypeError>("roll", "int64 scalar"));
  EXPECT_THAT([&] { dynamic_slice(x, 0, 3); }, throws_with<ShapeError>("3 entries do not fit"));
  EXPECT_THAT([&] { rfft(x, {.length = 0}); }, throws_with<ShapeError>("rfft", "at least 1"));
  EXPECT_THAT([&] { legendre(-1, x); }, throws_with<GraphError>("legendre", "degree is -1"));
  const Value a = graph.placeholder("a", {});
  const Value third = gradient(hessian(gammainc(a, 1), a), a);
  EXPECT_THAT([&] { std::ignore = gradient(sum(third), a); },
              throws_with<GraphError>("gammainc", "up to order 3"));
}

}  // namespace
}  // namespace stitch::test
