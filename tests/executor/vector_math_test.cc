#include <cmath>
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

// Against long double, which has eleven more bits.
template <class T>
void expect_within_two_ulp(Function function, long double (*exact)(long double)) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> points = special_values<T>();
  std::mt19937 random(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  const T reach = -std::log(Limits::denorm_min()) + 2;
  for (int i = 0; i < 30'000; ++i) {
    const T u = unit(random);
    points.insert(points.end(), {u, 1 + u / 2, u * reach, std::exp(u * reach), std::pow(u, T(9))});
  }

  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic}, dtype_of<T>());
  Session session(graph, {.engine = Engine::kCompiled});
  const Array results = session.evaluate(function(x), {{x, Array::view(points)}});
  for (std::size_t i = 0; i < points.size(); ++i) {
    const T result = results.values<T>()[i];
    const long double expected = exact(points[i]);
    const T rounded = static_cast<T>(expected);
    if (!std::isfinite(rounded)) {
      ASSERT_TRUE(std::isnan(rounded) ? std::isnan(result) : result == rounded)
          << points[i] << " gave " << result;
      continue;
    }
    const T ulp = std::max(Limits::denorm_min(),
                           std::ldexp(Limits::epsilon(), std::max(std::ilogb(rounded), -2000)));
    ASSERT_LE(std::abs(result - expected), 2.0L * ulp) << points[i] << " gave " << result;
  }
}

void expect_accurate(Function function, long double (*exact)(long double)) {
  expect_within_two_ulp<double>(function, exact);
  expect_within_two_ulp<float>(function, exact);
}

TEST(VectorMath, ExpIsWithinTwoUlp) { expect_accurate(exp, expl); }
TEST(VectorMath, LogIsWithinTwoUlp) { expect_accurate(log, logl); }
TEST(VectorMath, Log1pIsWithinTwoUlp) { expect_accurate(log1p, log1pl); }

#ifdef __x86_64__
TEST(OlderCpus, GetTheSameResults) {
  const std::string tests = "--gtest_filter=VectorMath.*:RandomGraphs.AreCompiled*:Loops.*";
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
