#include <cmath>
#include <numbers>
#include <random>

#include "tests/support/engines.h"
#include "tests/support/program.h"

namespace stitch::test {
namespace {

using Function = Value (*)(const Operand&);

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T x : {T(0), T(1), T(2), Limits::denorm_min(), Limits::min() / 3, Limits::min(),
                    Limits::epsilon() / 4, Limits::max(), Limits::infinity(), Limits::quiet_NaN(),
                    std::log(Limits::max()), std::log(Limits::denorm_min()),
                    std::log(Limits::min()), std::sqrt(T(2)), std::sqrt(T(0.5))}) {
    for (const T near : {x, std::nextafter(x, T(0)), std::nextafter(x, Limits::infinity())}) {
      values.insert(values.end(), {near, -near});
    }
  }
  return values;
}

// Against long double, which has eleven more bits. Of a NaN or an infinity, only that is exact.
template <class T>
long double ulps_between(T result, long double expected) {
  using Limits = std::numeric_limits<T>;
  const T rounded = static_cast<T>(expected);
  if (std::isnan(rounded)) return std::isnan(result) ? 0 : HUGE_VAL;
  if (std::isnan(result) || std::signbit(result) != std::signbit(rounded)) return HUGE_VAL;
  if (std::isinf(rounded)) return result == rounded ? 0 : HUGE_VAL;
  const T ulp = std::max(Limits::denorm_min(),
                         std::ldexp(Limits::epsilon(), std::max(std::ilogb(rounded), -2000)));
  return std::abs(result - expected) / ulp;
}

template <class T>
void expect_within(double ulps, Function function, long double (*exact)(long double)) {
  std::vector<T> points = special_values<T>();
  std::mt19937 random(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  const T reach = -std::log(std::numeric_limits<T>::denorm_min()) + 2;
  for (int i = 0; i < 20'000; ++i) {
    const T u = unit(random);
    const auto quarter_turns =
        static_cast<T>(std::round(std::exp2(16 + 16 * u)) * std::numbers::pi / 2);
    points.insert(points.end(), {u, 1 + u / 2, 4 * u, u * std::sqrt(reach), u * reach,
                                 std::exp(u * reach), std::pow(u, T(9)), quarter_turns});
  }

  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic}, dtype_of<T>());
  Session session(graph, {.engine = Engine::kCompiled});
  const Array array = session.evaluate(function(x), {{x, Array::view(points)}});
  const std::span<const T> results = array.values<T>();
  for (std::size_t i = 0; i < points.size(); ++i) {
    ASSERT_LE(ulps_between(results[i], exact(points[i])), ulps)
        << points[i] << " gave " << results[i] << " in " << sizeof(T) << " bytes";
  }
}

void expect_accurate(Function function, long double (*exact)(long double), double ulps = 2) {
  expect_within<double>(ulps, function, exact);
  expect_within<float>(ulps, function, exact);
}

TEST(VectorMath, ExpIsWithinTwoUlp) { expect_accurate(exp, expl); }
TEST(VectorMath, LogIsWithinTwoUlp) { expect_accurate(log, logl); }
TEST(VectorMath, Log1pIsWithinTwoUlp) { expect_accurate(log1p, log1pl); }

// A CPU without fused multiply-adds calls the C library for these, which promises less.
class FmaMath : public testing::Test {
  void SetUp() override {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("fma")) GTEST_SKIP() << "this CPU has no FMA";
#endif
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    Session session(graph, {.engine = Engine::kCompiled});
    std::ignore = session.evaluate(x + x, {{x, Array::copy({1.0})}});
    if (session.statistics().loops_compiled == 0) GTEST_SKIP() << "no machine code is made";
  }
};

TEST_F(FmaMath, Expm1IsWithinTwoUlp) { expect_accurate(expm1, expm1l); }
TEST_F(FmaMath, TanhIsWithinTwoUlp) { expect_accurate(tanh, tanhl); }
TEST_F(FmaMath, SinIsWithinTwoUlp) { expect_accurate(sin, sinl); }
TEST_F(FmaMath, CosIsWithinTwoUlp) { expect_accurate(cos, cosl); }
TEST_F(FmaMath, ErfIsWithinTwoUlp) { expect_accurate(erf, erfl); }
TEST_F(FmaMath, ErfcIsWithinFourUlp) { expect_accurate(erfc, erfcl, 4); }

// The random exponents spread the results over the whole range of T, also for bases near 1.
template <class T>
void expect_accurate_powers() {
  std::vector<T> special = special_values<T>();
  special.insert(special.end(), {3, -3, 0.5, -0.5, 2 / std::numeric_limits<T>::epsilon() - 1});
  std::vector<T> bases;
  std::vector<T> exponents;
  for (const T base : special) {
    bases.insert(bases.end(), special.size(), base);
    exponents.insert(exponents.end(), special.begin(), special.end());
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  const T reach = -std::log(std::numeric_limits<T>::denorm_min());
  for (int i = 0; i < 15'000; ++i) {
    const T u = unit(random);
    for (const T base : {1 + u / 2, 1 + std::pow(u, T(9)), std::exp(u * reach), 8 * u}) {
      const T exponent = unit(random) * reach / std::log(std::abs(base));
      bases.push_back(base);
      exponents.push_back(base < 0 ? std::round(exponent) : exponent);
    }
  }

  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic}, dtype_of<T>());
  const Value y = graph.placeholder("y", {kDynamic}, dtype_of<T>());
  const Array array =
      Session(graph, {.engine = Engine::kCompiled})
          .evaluate(pow(x, y), {{x, Array::view(bases)}, {y, Array::view(exponents)}});
  const std::span<const T> results = array.values<T>();
  for (std::size_t i = 0; i < bases.size(); ++i) {
    ASSERT_LE(ulps_between(results[i], powl(bases[i], exponents[i])), 2)
        << bases[i] << " ^ " << exponents[i] << " gave " << results[i];
  }
}

TEST_F(FmaMath, PowIsWithinTwoUlp) {
  expect_accurate_powers<double>();
  expect_accurate_powers<float>();
}

TEST_F(FmaMath, AnUnusualLaneLeavesItsNeighboursAlone) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Session session(graph, {.engine = Engine::kCompiled});
  std::vector<double> angles(1000);
  for (std::size_t i = 0; i < angles.size(); ++i) angles[i] = 0.37 * static_cast<double>(i);
  std::vector<double> expected = to_doubles(session.evaluate(sin(x), {{x, Array::view(angles)}}));
  for (std::size_t i = 0; i < angles.size(); i += 3) expected[i] = std::sin(angles[i] = 1e22);
  EXPECT_EQ(to_doubles(session.evaluate(sin(x), {{x, Array::view(angles)}})), expected);
}

void expect_as_its_kernels(Function of, const std::array<double, 3>& tolerances) {
  std::vector<double> points = {0, 1e-300, -1e3, -1e9, -1e150, 1e150, HUGE_VAL, NAN};
  for (int i = -1000; i < 700; ++i) points.push_back(0.0503 * i);
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<Feed> feeds = {{x, Array::view(points)}};
  Value function = of(x);
  for (int order = 0; order <= 2; ++order, function = gradient(sum(function), x)) {
    SCOPED_TRACE(order);
    expect_close(
        Session(graph, {.engine = Engine::kCompiled}).evaluate(function, feeds),
        to_doubles(Session(graph, {.engine = Engine::kReference}).evaluate(function, feeds)),
        tolerances[order]);
  }
}

TEST_F(FmaMath, LogNdtrAndItsDerivativesAgreeWithTheirKernels) {
  expect_as_its_kernels(log_ndtr, {1e-12, 1e-12, 1e-12});
}

TEST_F(FmaMath, ErfcxAndItsDerivativesAgreeWithTheirKernels) {
  expect_as_its_kernels(erfcx, {2e-15, 2e-13, 1e-11});
}

// The recurrence for derivatives loses two digits per order. Near its zeros, a derivative is
// compared with the size that the one before suggests.
TEST_F(FmaMath, FaddeevaAndItsDerivativesAgreeWithTheirKernels) {
  std::vector<double> real;
  std::vector<double> imag;
  for (const double y : {-2.0, 0.0, 1e-9, 2e-6, 1e-3, 0.1, 1.0, 3.0, 6.2, 6.3, 9.0, 1e4, 1e60}) {
    for (int i = -200; i <= 200; ++i) real.push_back(i / 16.0 + (i % 3) * 0.013);
    real.insert(real.end(), {1e-9, 30, -1e3, 1e7, 1e30, 1e60});
    imag.resize(real.size(), y);
  }
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const std::vector<Feed> feeds = {{x, Array::view(real)}, {y, Array::view(imag)}};
  const Complex w = faddeeva({x, y});
  Session compiled(graph, {.engine = Engine::kCompiled});
  Session reference(graph, {.engine = Engine::kReference});
  for (Value part : {w.real, w.imag}) {
    std::vector<double> size = to_doubles(reference.evaluate(abs(part), feeds));
    for (const double tolerance : {2e-13, 1e-11, 1e-9}) {
      const std::vector<double> expected = to_doubles(reference.evaluate(part, feeds));
      const std::vector<double> actual = to_doubles(compiled.evaluate(part, feeds));
      for (std::size_t i = 0; i < size.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], tolerance * std::max(size[i], std::abs(expected[i])))
            << "at " << real[i] << " + " << imag[i] << "i, to " << tolerance;
        size[i] = std::max(size[i], std::abs(expected[i])) / (1 + std::hypot(real[i], imag[i]));
      }
      part = gradient(sum(part), x);
    }
  }
}

#ifdef __x86_64__
TEST(OlderCpus, GetTheSameResults) {
  const std::string tests = "--gtest_filter=*Math.*:RandomGraphs.AreCompiled*:Loops.*";
  EXPECT_EQ(
      run_program("executor_tests", {"--gtest_filter=VectorMath.*:Loops.*"}, {"STITCH_CPU=x86-64"})
          .status,
      0);
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this CPU has no AVX2";
  const ProgramResult avx2 = run_program("executor_tests", {tests}, {"STITCH_CPU=x86-64-v3"});
  EXPECT_EQ(avx2.status, 0) << avx2.out;
}
#endif

}  // namespace
}  // namespace stitch::test
