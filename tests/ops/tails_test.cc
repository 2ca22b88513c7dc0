#include <stitch/ops/registry.h>

#include <cmath>
#include <map>
#include <sstream>

#include "tests/support/engines.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using Function = Value (*)(const Operand&);

Value number(const Operand& x, double value) { return zeros_like(x) + value; }

using Functions = std::map<std::string, std::function<Value(const Operand&)>>;

// By their names in reference/tails.txt, which may also be those of the registry.
Functions functions() {
  return {
      {"logaddexp_zero", [](const Operand& x) { return logaddexp(x, 0); }},
      {"hypot_one", [](const Operand& x) { return hypot(x, 1); }},
      {"atan2_one", [](const Operand& x) { return atan2(1, x); }},
      {"polygamma_3", [](const Operand& x) { return polygamma(3, x); }},
      {"bessel_k_0", [](const Operand& x) { return bessel_k(0, x); }},
      {"bessel_k_2.5", [](const Operand& x) { return bessel_k(2.5, x); }},
      {"bessel_ke_1", [](const Operand& x) { return bessel_ke(1, x); }},
      {"bessel_ke_40.5", [](const Operand& x) { return bessel_ke(40.5, x); }},
      {"bessel_k_at_2", [](const Operand& order) { return bessel_k(order, 2); }},
      {"voigt_narrow", [](const Operand& x) { return faddeeva({x + 0, number(x, 0x1p-10)}).real; }},
      {"voigt_wide", [](const Operand& x) { return faddeeva({x + 0, number(x, 5)}).real; }},
      {"voigt_gaussian", [](const Operand& x) { return faddeeva({x + 0, number(x, 0)}).real; }},
      {"voigt_in_width", [](const Operand& y) { return faddeeva({number(y, 9), y + 0}).real; }},
      {"faddeeva_imag", [](const Operand& x) { return faddeeva({x + 0, number(x, 0.25)}).imag; }},
      {"faddeeva_below", [](const Operand& y) { return faddeeva({number(y, 2), y + 0}).real; }},
  };
}

Functions with_the_registry(Functions all) {
  for (const ElementwiseFunction* function : elementwise_functions()) {
    if (function->arity != 1) continue;
    all.emplace(function->name, [=](const Operand& x) { return function->call({&x, 1}); });
  }
  return all;
}

TEST(Tails, AgreeWithMpmath) {
  std::istringstream lines(read_file(source_folder() / "tests/ops/reference/tails.txt"));
  Functions unchecked = functions();
  const Functions all = with_the_registry(unchecked);
  std::string name;
  double point = 0;
  std::array<double, 3> expected{};
  while (lines >> name >> point >> expected[0] >> expected[1] >> expected[2]) {
    SCOPED_TRACE(name + " at " + testing::PrintToString(point));
    Graph graph;
    const Value x = graph.variable("x", point);
    expect_taylor(all.at(name)(x), x, {}, expected);
    unchecked.erase(name);
  }
  EXPECT_THAT(unchecked, testing::IsEmpty());
}

// Each derivative may lose two digits. The real part of the value is the Voigt profile, whose far
// tail a likelihood takes the logarithm of, so it is also compared on its own.
TEST(Faddeeva, AgreesWithMpmathOverThePlane) {
  std::istringstream text(read_file(source_folder() / "tests/ops/reference/faddeeva.txt"));
  std::array<std::vector<double>, 8> columns;
  double entry = 0;
  for (std::size_t i = 0; text >> entry; ++i) columns[i % columns.size()].push_back(entry);
  ASSERT_EQ(columns.back().size(), 180);

  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const Complex w = faddeeva({x, y});
  std::vector<Value> parts = {w.real, w.imag};
  for (std::size_t i = 0; i < 4; ++i) parts.push_back(gradient(sum(parts[i]), x));
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> results =
        session.run(parts, {{x, Array::view(columns[0])}, {y, Array::view(columns[1])}});
    expect_close(results[0], columns[2], 1e-13);
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (std::size_t row = 0; row < columns[0].size(); ++row) {
        const double size = std::hypot(columns[2 + i][row], columns[2 + (i ^ 1U)][row]);
        EXPECT_NEAR(results[i].values<double>()[row], columns[2 + i][row],
                    4e-15 * std::pow(100, i / 2) * size)
            << "part " << i << " at " << columns[0][row] << " + " << columns[1][row] << "i";
      }
    }
  });
}

class AtAPoint : public testing::Test {
 protected:
  void expect(const Value& function, double point, const std::array<double, 3>& expected) {
    expect_taylor(function, x, {{x, point}}, expected);
  }

  Graph graph;
  Value x = graph.placeholder("x", {});
};

TEST_F(AtAPoint, PolynomialWithFedPowersHasDerivativesAtZero) {
  const Value powers = graph.placeholder("powers", {kDynamic});
  const Value terms = graph.constant(Array::copy({1.0, 2.0, 3.0, 4.0})) * pow(x, powers);
  expect_taylor(sum(terms), x, {{x, 0.0}, {powers, Array::copy({0.0, 1.0, 2.0, 3.0})}}, {1, 2, 6});
}

TEST_F(AtAPoint, ZeroBaseAddsNothingToDerivativesInTheExponent) {
  expect(sum(pow(graph.constant(Array::copy({0.0, 3.0})), x)), 2.5,
         {15.588457268119896, 17.125670716134227, 18.814472300428649});
}

TEST_F(AtAPoint, XlogyVanishesWithItsFirstOperand) {
  expect(xlogy(0, x), 0, {0, 0, 0});
  expect(xlogy(x, x), 0, {0, -HUGE_VAL, HUGE_VAL});
  expect(xlogy(0, x), NAN, {NAN, NAN, NAN});
}

TEST_F(AtAPoint, NormalTailsKeepTheirDigits) {
  expect(log_ndtr(x), -40, {-804.60844201375379, 40.024968847207264, -0.99937733162140861});
  expect(log_ndtr(x), 9,
         {-1.1285884059538406e-19, 1.0279773571668915e-18, -9.2517962145020233e-18});
  expect_close(Session(graph).evaluate(ndtr(-x), {{x, 10.0}}), {7.6198530241605261e-24}, 1e-12);
}

TEST_F(AtAPoint, BesselFunctionsFollowTheirSeriesAtZero) {
  expect(bessel_i0(x), 0, {1, 0, 0.5});
  expect(bessel_i1(x), 0, {0, 0.5, 0});
  expect(bessel_i1e(x), 0, {0, 0.5, -1});
}

TEST_F(AtAPoint, LogsumexpSurvivesUnderflowAndTermsOfZero) {
  const Value offsets = graph.constant(Array::copy({-2000.0, -HUGE_VAL, -2000.0}));
  const Value slopes = graph.constant(Array::copy({1.0, 5.0, 3.0}));
  expect(logsumexp(offsets + slopes * x), 0, {std::log(2.0) - 2000, 2, 1});
  expect(logaddexp(x, -HUGE_VAL), -900, {-900, 1, 0});
}

TEST(Complex, DividesByHugeAndTinyNumbers) {
  for (const double size : {1e-200, 1e-160, 1.0, 1e200}) {
    Graph graph;
    const Value x = graph.variable("x", size);
    const Complex quotient = Complex{x, 2 * x} / Complex{3 * x, 4 * x};
    on_each_engine(graph, [&](Session& session) {
      expect_close(session.evaluate(stack({quotient.real, quotient.imag})), {0.44, 0.08}, 1e-14);
    });
  }
}

TEST(Norm, HasNanDerivativesAtTheZeroVectorUnlessSquared) {
  Graph graph;
  const Value v = graph.variable("v", Array::zeros({2}));
  on_each_engine(graph, [&](Session& session) {
    for (const Value& length : {norm(v), hypot(at(v, 0), at(v, 1))}) {
      expect_close(session.evaluate(length), {0}, 0);
      expect_close(session.evaluate(gradient(length, v)), {NAN, NAN}, 0);
      expect_close(session.evaluate(hessian(square(length), v)), {2, 0, 0, 2}, 0);
    }
    expect_close(session.evaluate(hessian(norm(Complex{at(v, 0), at(v, 1)}), v)), {2, 0, 0, 2}, 0);
  });
}

void expect_values(Function function, const std::vector<double>& points,
                   const std::vector<double>& expected) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  SCOPED_TRACE(testing::PrintToString(points));
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(function(x), {{x, Array::view(points)}}), expected, 1e-15);
  });
}

TEST(SpecialValues, AreLimitsOrNan) {
  constexpr double kInf = HUGE_VAL;
  expect_values(ndtri, {-1e-300, 0, 0.5, 1, 1.5}, {NAN, -kInf, 0, kInf, NAN});
  expect_values(erfinv, {-2, -1, 1}, {NAN, -kInf, kInf});
  expect_values(log_ndtr, {-kInf, kInf}, {-kInf, 0});
  expect_values(erfcx, {-kInf, -30, kInf}, {kInf, kInf, 0});
  expect_values(digamma, {0, -3, kInf, -kInf}, {NAN, NAN, kInf, NAN});
  expect_values(lgamma, {0, -3, kInf}, {kInf, kInf, kInf});
  expect_values(sigmoid, {-kInf, kInf}, {0, 1});
  expect_values(softplus, {-kInf, kInf}, {0, kInf});
  expect_values(bessel_i1, {-kInf, -750, 1e300}, {-kInf, -kInf, kInf});
  expect_values(bessel_i0e, {-kInf, 0, kInf}, {0, 1, 0});
  expect_values([](const Operand& x) { return bessel_k(1, x); }, {-1, 0, 800, kInf},
                {NAN, kInf, 0, 0});
  expect_values([](const Operand& x) { return logaddexp(x, x); }, {-kInf, kInf}, {-kInf, kInf});
  expect_values([](const Operand& x) { return logsumexp(x); }, {-kInf, -kInf}, {-kInf});
  expect_values([](const Operand& x) { return logsumexp(x); }, {}, {-kInf});
  expect_values([](const Operand& x) { return logsumexp(x); }, {kInf, 1}, {kInf});
  expect_values(round, {-2.5, 0.5, 1.5}, {-3, 1, 2});
  expect_values(rint, {-2.5, 0.5, 1.5}, {-2, 0, 2});
}

// There it is the derivatives of -pi cot(pi x), but for terms of the order 1 / x.
TEST(SpecialValues, OfPolygammaFarBelowZero) {
  for (const double far : {-3e12 - 0.25, -3e12 - 1.25}) {
    Graph graph;
    const Value x = graph.variable("x", far);
    Session session(graph);
    EXPECT_NEAR(session.evaluate(polygamma(1, x)).item(), 2 * std::pow(M_PI, 2), 1e-11);
    EXPECT_NEAR(session.evaluate(polygamma(2, x)).item(), 4 * std::pow(M_PI, 3), 1e-11);
  }
}

TEST(SpecialValues, NeverThrowAndKeepNan) {
  const std::vector<double> points = {NAN, -HUGE_VAL, -1e300, -1e15 - 0.5, -170.5, -1e-300,
                                      0,   5e-324,    1e-300, 1e15,        1e300,  HUGE_VAL};
  for (const auto& [name, function] : with_the_registry(functions())) {
    if (name.starts_with("is") || name == "logical_not") continue;
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    const Value y = function(x);
    const std::vector<Array> results =
        Session(graph).run({y, gradient(sum(gradient(sum(y), x)), x)}, {{x, Array::view(points)}});
    EXPECT_TRUE(std::isnan(results[0].values<double>()[0])) << name;
  }
}

}  // namespace
}  // namespace stitch::test
